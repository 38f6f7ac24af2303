#include "bpf/tapstat/commands/profile/goroutine_wall.h"

#include "bpf/tapstat/target/goroutine_snapshot.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_GO_THREADS (1 << 12)
/* The guest runs this many times as long as it is stopped. */
#define RUN_PER_PAUSE 50
#define MAX_PAUSE_NS NS_PER_S

struct waiting {
    struct path path;
    uint64_t goroutine_count;
};

struct go_thread {
    struct thread_key key;
    json_int_t since; /* of the request that it has yet to answer */
    uint64_t due_ns, last_pause_ns;
    uint64_t ticks; /* that are not yet counted, for want of a first list */
    bool is_listed;
    ARRAY(struct waiting) waiting;
};

static bool add_waiting(struct goroutine_wall *wall, const struct target *target,
                        struct go_thread *thread, const struct alike_goroutines *group, uint64_t id,
                        uint64_t count)
{
    const struct frame_name *innermost = group->frames.count ? group->frames.items[0] : NULL;
    struct stack_owner owner = {thread->key, id, target_labels_for(target, wall->start, innermost)};
    struct path path = {.tree = wall->tree};
    path_add_owner(&path, &wall->start->groups, owner, group->is_truncated);
    for (size_t i = group->frames.count; i-- > 0 && !path.is_cut;)
        path_add_frame(&path, group->frames.items[i]);
    path_add_label(&path, "%s", group->state);
    return ARRAY_PUSH(&thread->waiting, (struct waiting){path, count});
}

/* The thread's own samples cover the one that runs. The runtime's idle ones would only be noise. */
static bool note_waiting(struct goroutine_wall *wall, const struct target *target,
                         struct go_thread *thread, const struct goroutine_snapshot *snapshot)
{
    bool is_split = groups_have(&wall->start->groups, GROUP_GOROUTINE), has_memory = true;
    thread->waiting.count = 0;
    for (size_t i = 0; has_memory && i < snapshot->groups.count; i++) {
        const struct alike_goroutines *group = &snapshot->groups.items[i];
        if (group->is_current || group->is_system)
            continue;
        if (!is_split)
            has_memory = add_waiting(wall, target, thread, group, 0, group->ids.count);
        for (size_t k = 0; is_split && has_memory && k < group->ids.count; k++)
            has_memory = add_waiting(wall, target, thread, group, group->ids.items[k], 1);
    }
    return has_memory;
}

static tapvm_error *refresh(struct goroutine_wall *wall, struct target *target,
                            struct go_thread *thread)
{
    struct frame_names *names = &target->addresses.names;
    struct goroutine_snapshot snapshot = {.since = thread->since};
    tapvm_error *error =
        goroutine_snapshot_take(&snapshot, target->process, thread->key.thread, names);
    thread->since = snapshot.since;
    if (!error && snapshot.has_answered)
        error = frame_names_fetch(names, target->process);
    if (!error && snapshot.has_answered) {
        /* One long pause may only have been a first reading of tables, or a wait for a CPU. */
        uint64_t pause_ns = MIN(snapshot.pause_ns, MAX_PAUSE_NS);
        thread->due_ns = now_ns() + MIN(pause_ns, thread->last_pause_ns) * RUN_PER_PAUSE;
        thread->last_pause_ns = pause_ns;
        thread->is_listed = true;
        error = note_waiting(wall, target, thread, &snapshot) ? NULL : error_out_of_memory();
        if ((snapshot.left_out > 0 || !snapshot.is_listed) && !wall->has_warned) {
            message("warning: process %d cannot list all its goroutines, so some get no samples",
                    target->process->pid);
            wall->has_warned = true;
        }
    }
    goroutine_snapshot_free(&snapshot);
    return error;
}

tapvm_error *goroutine_wall_tick(struct goroutine_wall *wall, struct target *target,
                                 uint32_t thread_id, uint64_t ticks)
{
    struct thread_key key = {(uint32_t)target->process->pid, thread_id};
    struct go_thread *thread =
        set_add_within(&wall->threads, MAX_GO_THREADS, &key, sizeof key, sizeof *thread);
    if (!thread)
        return usage_error("over %d threads run Go", MAX_GO_THREADS);
    tapvm_error *error = now_ns() >= thread->due_ns ? refresh(wall, target, thread) : NULL;
    thread->ticks += ticks;
    if (!thread->is_listed)
        return error;
    for (size_t i = 0; i < thread->waiting.count; i++) {
        const struct waiting *waiting = &thread->waiting.items[i];
        path_count(&waiting->path, waiting->goroutine_count * thread->ticks);
    }
    thread->ticks = 0;
    return error;
}

bool goroutine_wall_has_waiting(const struct goroutine_wall *wall, struct thread_key key)
{
    const struct go_thread *thread = set_find(&wall->threads, &key, sizeof key);
    return thread && thread->waiting.count > 0;
}

void goroutine_wall_clear(struct goroutine_wall *wall)
{
    for (size_t i = 0; i < wall->threads.count; i++)
        free(((struct go_thread *)wall->threads.items[i])->waiting.items);
    set_clear(&wall->threads);
}
