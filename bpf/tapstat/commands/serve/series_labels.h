/* The labels that --labels adds to the modules' series, with a bound on their combinations. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_SERIES_LABELS_H
#define BPF_TAPSTAT_COMMANDS_SERVE_SERIES_LABELS_H

#include "bpf/tapstat/commands/serve/metrics.h"
#include "bpf/tapstat/target/target_labels.h"

#define MAX_SERIES_LABELS 8

/* A zeroed one is empty. */
struct label_keys {
    char items[MAX_SERIES_LABELS][MAX_LABEL_KEY_BYTES + 1];
    size_t count;
};

/* Keys with commas between them. */
tapvm_error *label_keys_add(struct label_keys *keys, const char *list);

/* The labels of one module in one process. */
struct module_labels {
    json_t *all;        /* chosen or not */
    char *all_text;     /* the same as JSON */
    const char *series; /* a SERIES_LABELS */
};

struct series_labels {
    struct label_keys keys;
    struct metrics *metrics;
    size_t max_combinations;
    struct set combinations; /* their texts, as in `series` */
    struct set known;        /* until the end of the collection */
    struct module_labels other;
    char other_series[MAX_SERIES_LABELS * (MAX_LABEL_KEY_BYTES + sizeof ",=\"" OTHER_NAME "\"")];
    uint64_t refused; /* updates whose labels became (other) */
};

void series_labels_init(struct series_labels *labels, const struct label_keys *keys,
                        size_t max_combinations, struct metrics *metrics);
void series_labels_free(struct series_labels *labels);

/* Good until the end of the collection. Without memory it is `other`, whose `all` is NULL. */
const struct module_labels *series_labels_find(struct series_labels *labels,
                                               struct sent_names *names,
                                               const struct process_key *process,
                                               struct label_ids ids);

/* If there is no room for more combinations, drops the old ones together with their series. */
void series_labels_end_collection(struct series_labels *labels);

#endif
