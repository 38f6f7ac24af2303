/* All that the exporter knows: where the kernel's tallies become metrics and the page's figures. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_LEDGER_H
#define BPF_TAPSTAT_COMMANDS_SERVE_LEDGER_H

#include "bpf/tapstat/commands/serve/metrics.h"
#include "bpf/tapstat/commands/serve/page_view.h"
#include "bpf/tapstat/commands/serve/series_labels.h"
#include "bpf/tapstat/session/session.h"

struct ledger {
    const struct session *session;
    struct metrics metrics;
    struct series_labels labels; /* the caller initialises it */
    struct activity activity;
    struct vms vms;
    struct sheet functions;   /* for the metrics, during one collection */
    struct serve_spill spill; /* as much as has been entered */
};

void ledger_init(struct ledger *ledger, const struct session *session, size_t max_series,
                 size_t max_functions);
/* Every VM has been removed. */
void ledger_free(struct ledger *ledger);

/* One collection is all the tallies that were taken, and then its end. `context` is the ledger. */
tapvm_error *ledger_add_tally(void *context, const void *key_bytes, const void *tally);
void ledger_end_collection(struct ledger *ledger, const struct serve_spill *spill);

/* Good until the end of the next collection. */
const struct module_labels *ledger_labels(struct ledger *ledger, const struct process_key *process,
                                          struct label_ids ids);

void ledger_add_state(struct ledger *ledger, const struct state_record *record);
void ledger_add_end(struct ledger *ledger, const struct end_record *record);

void ledger_write_metrics(struct ledger *ledger, const struct http *http, FILE *file);
tapvm_error *ledger_write_page_data(const struct ledger *ledger, const struct view *view,
                                    bool is_profiling, FILE *file);

#endif
