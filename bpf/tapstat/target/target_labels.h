/*
 * The labels of a process and of its modules: container, pod_uid and unit from its cgroups, and
 * build_id and those of --label from the module. A set of labels is a JSON object whose keys are
 * valid in Prometheus and whose values are printable, short and not empty.
 */
#ifndef BPF_TAPSTAT_TARGET_TARGET_LABELS_H
#define BPF_TAPSTAT_TARGET_TARGET_LABELS_H

#include "bpf/tapstat/kernel/sent_names.h"
#include "bpf/tapstat/target/process.h"
#include "probes/base/label.h"

/* The value of a key, or "". Accepts NULL for no labels. */
const char *label_in(const json_t *labels, const char *key);

/*
 * Those of a function's module together with the process's, or with the id 0 the process's and
 * what all its modules have in common. It asks the VM about a module that is new to it, with a
 * pause after a failure, and keeps the answer. Good until the next call; NULL without memory.
 */
const json_t *target_labels(struct process *process, uint64_t function_id);

/* Whether a module that it has now, or the process itself, has a label of this key. */
bool target_has_label(struct process *process, const char *key);

/* The well-formed ones among the labels that a VM gave for a module. NULL without memory. */
json_t *target_labels_checked(json_t *given);

/* Leaves in *common, which starts as NULL, what all the labels given to it so far agree on. */
void target_labels_keep_common(json_t **common, json_t *labels);

/*
 * The same as target_labels for the ids of send_labels(), which serve for a process that has
 * exited too. The caller releases them.
 */
json_t *target_labels_sent(struct sent_names *names, const struct process_key *process,
                           struct label_ids ids);

#endif
