/* One process that is being profiled. */
#ifndef BPF_TAPSTAT_PROFILE_TARGET_H
#define BPF_TAPSTAT_PROFILE_TARGET_H

#include "bpf/tapstat/profile/addresses.h"
#include "probes/report/groups.h"

struct names;

struct target {
    struct process *process;
    struct addresses addresses;
    bool is_sampled, has_been_warned_of;
    uint64_t quiet_until_ns; /* it has failed to answer, and is left alone until then */

    /* Before its names go, the VM knocks here, and waits while `on_knock` runs. */
    struct control_client door;
    struct watch door_watch, on_knock;
};

/* NULL without memory. */
struct target *target_new(struct process *process, struct watch on_knock);
void target_free(struct target *target);

/* Has the eBPF program sample it, through the map of layouts. */
tapvm_error *target_start(struct target *target, int layouts);

/* Notes the addresses of a stack, for addresses_fetch. */
void target_want_stack(struct target *target, const struct stack_record *record);

/* `target` may be NULL, and then the stack's guest frames are unknown. */
struct path target_path(const struct target *target, const struct stack_record *record,
                        struct names *names, const struct groups *groups, struct tree *tree);

/* Gives `samples` to each of its threads that is blocked or idle now. */
tapvm_error *target_sample_waiting(struct target *target, uint64_t samples,
                                   const struct groups *groups, struct tree *tree);

#endif
