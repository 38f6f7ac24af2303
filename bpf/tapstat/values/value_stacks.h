/*
 * Names the frames of captured stacks. It keeps what it knows of a process in that process's
 * `data`, and has the VM wait before names go, while the session collects.
 */
#ifndef BPF_TAPSTAT_VALUES_VALUE_STACKS_H
#define BPF_TAPSTAT_VALUES_VALUE_STACKS_H

#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/target/frame_names.h"

#include <tapvm/usdt.h>

/* For a command's `arrive` and `leave`. The second accepts a process that never arrived. */
tapvm_error *value_stacks_arrive(struct session *session, struct process *process);
void value_stacks_leave(struct process *process);

/* Good until the next one is named. */
struct named_stack {
    struct frame_name *frames[TAPVM_USDT_MAX_PLACES];
    size_t count;
    bool is_cut;
};

/* Asks the VM about places that are new. Those of a process that is gone are unknown frames. */
void value_stacks_name(struct session *session, pid_t pid, const struct tapvm_usdt_capture *capture,
                       struct named_stack *stack);

/* Adds `frames`, and `truncated` if it is cut. Takes over the object, as in json.h. */
json_t *with_stack(json_t *object, const struct named_stack *stack);
void stack_print(const struct named_stack *stack, FILE *file);

#endif
