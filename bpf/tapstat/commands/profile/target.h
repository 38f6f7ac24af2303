/* One process that is being profiled. */
#ifndef BPF_TAPSTAT_COMMANDS_PROFILE_TARGET_H
#define BPF_TAPSTAT_COMMANDS_PROFILE_TARGET_H

#include "bpf/tapstat/commands/profile/goroutine_samples.h"
#include "bpf/tapstat/target/linger.h"

struct sent_names;

/* The tags that a stack has beside the labels of its process and module. */
#define TAG_PROCESS "process"
#define TAG_MODULE "module"     /* of the innermost guest frame, if there is one */
#define TAG_ACTIVITY "activity" /* guest, compiler, runtime or host */

/* What each stack starts with. */
struct stack_start {
    struct groups groups;
    bool has_tags;
    bool has_seen_label[MAX_GROUP_LABELS];
};

struct target {
    struct process *process;
    struct addresses addresses;
    bool has_layout, has_been_warned_of;
    bool lacks_wasm; /* so its layout will change if it makes a WebAssembly engine */

    /* After a failed request it is left alone until then, and until it has answered a flush. */
    uint64_t quiet_until_ns;
    bool is_silent;
    uint64_t failing_since_ns; /* 0 after a request that succeeded */

    /* Before its names go, the VM knocks here, and waits while `on_knock` runs. */
    struct linger_session linger;
    struct watch on_knock;
};

/* An exec closes the session, and the new VM has another layout. */
static inline bool target_is_sampled(const struct target *target)
{
    return target->has_layout && target->linger.is_open;
}

/* NULL without memory. */
struct target *target_new(struct process *process, struct watch on_knock);
void target_free(struct target *target);

bool target_is_answering(struct target *target);
/* Takes over the error, or NULL, of a request that began at `asked_ns`. */
void target_note_outcome(struct target *target, uint64_t asked_ns, tapvm_error *error);

/* Has the eBPF program sample it, through the map of layouts. */
tapvm_error *target_start(struct target *target, int layouts);

/* Notes the addresses of a stack, for addresses_fetch. */
void target_want_stack(struct target *target, const struct stack_record *record);

/* `target` may be NULL, and then the stack's guest frames are unknown. So may `unwound`. */
struct path target_path(const struct target *target, const struct stack_record *record,
                        const struct unwound_sample *unwound, struct sent_names *names,
                        struct stack_start *start, struct tree *tree);

/* Those of the frame's module, or for NULL the process's. NULL unless `start` needs them. */
const json_t *target_labels_for(const struct target *target, struct stack_start *start,
                                const struct frame_name *frame);

static inline struct thread_key thread_of(const struct stack_record *record)
{
    return (struct thread_key){record->key.process.pid, record->thread};
}

#endif
