/* Starts the sampling of one process, and turns its stacks into paths in the tree. */
#include "bpf/tapstat/profile/target.h"

#include "bpf/tapstat/names.h"
#include "bpf/tapstat/snapshot.h"
#include "probes/control/message.h"
#include "probes/control/stack_layout.h"
#include "probes/support/error.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static void close_door(struct target *target)
{
    if (target->door.socket < 0)
        return;
    loop_unwatch(target->process->loop, target->door.socket);
    close(target->door.socket);
    target->door.socket = -1;
}

static tapvm_error *answer_knock(void *context)
{
    struct target *target = context;
    int hold = control_answer(target->door.socket);
    if (hold < 0) {
        if (errno != EAGAIN && errno != EPROTO)
            close_door(target);
        /* After an exec, a new VM has another layout. */
        target->is_sampled &= target->door.socket >= 0;
        return NULL;
    }
    target->quiet_until_ns = 0;
    tapvm_error *error = target->on_knock.ready(target->on_knock.context);
    close(hold);
    return error;
}

struct target *target_new(struct process *process, struct watch on_knock)
{
    struct target *target = malloc(sizeof *target);
    if (target)
        *target = (struct target){.process = process,
                                  .door.socket = -1,
                                  .door_watch = {answer_knock, target},
                                  .on_knock = on_knock};
    return target;
}

void target_free(struct target *target)
{
    close_door(target);
    addresses_free(&target->addresses);
    free(target);
}

static tapvm_error *ask_layout(struct process *process, struct stack_layout *layout)
{
    json_t *reply;
    tapvm_error *error = process_call(process, "stack_layout", NULL, &reply);
    if (error)
        return error;
#define FORMAT(name) "sI"
#define PAIR(name) , #name, &layout->name
    if (json_unpack(reply, "{" STACK_LAYOUT(FORMAT) "}" STACK_LAYOUT(PAIR)) != 0)
        error = tapvm_error_new(TAPVM_ERROR_USAGE, "this tapstat cannot read its stacks; use the "
                                                   "one that came with that tapvm");
    json_decref(reply);
    return error;
}

static tapvm_error *open_door(struct target *target)
{
    tapvm_error *error = control_connect(target->process->pid, &target->door);
    if (error) {
        target->door.socket = -1;
        return error;
    }
    error = control_call(&target->door, "linger", NULL, ANSWER_LIMIT_NS, NULL);
    if (!error)
        error = loop_watch(target->process->loop, target->door.socket, &target->door_watch);
    if (error)
        close_door(target);
    return error;
}

tapvm_error *target_start(struct target *target, int layouts)
{
    struct stack_layout layout;
    process_is_connected(target->process); /* drops the session of an earlier program */
    tapvm_error *error = ask_layout(target->process, &layout);
    if (!error && target->door.socket < 0) {
        addresses_free(&target->addresses);
        error = open_door(target);
    }
    if (!error && bpf_map_update_elem(layouts, &target->process->pid, &layout, BPF_ANY) < 0)
        error = error_from_errno("cannot write to an eBPF map");
    target->is_sampled = !error;
    return error;
}

static bool is_guest(const struct sampled_frame *frame)
{
    return frame->id != FRAME_HOST && frame->id != FRAME_BROKEN;
}

void target_want_stack(struct target *target, const struct stack_record *record)
{
    for (size_t i = 0; i < record->frame_count; i++)
        if (is_guest(&record->frames[i]))
            addresses_want(&target->addresses, &record->frames[i]);
}

static struct path start_path(struct tree *tree, const struct groups *groups, uint32_t pid,
                              uint32_t thread, bool is_truncated)
{
    struct path path = {.tree = tree};
    for (size_t i = 0; i < groups->count; i++)
        path_add_label(&path, "%s %u", group_name(groups->items[i]),
                       groups->items[i] == GROUP_PROCESS ? pid : thread);
    if (is_truncated)
        path_add_label(&path, TRUNCATED_LABEL);
    return path;
}

struct path target_path(const struct target *target, const struct stack_record *record,
                        struct names *names, const struct groups *groups, struct tree *tree)
{
    const struct process_key *process = &record->key.process;
    struct path path = start_path(tree, groups, process->pid, record->thread, record->is_truncated);
    if (record->frame_count == 0 && record->thread_name[0])
        path_add_label(&path, "native %.*s", THREAD_NAME_SIZE, record->thread_name);
    else if (record->frame_count == 0)
        path_add_label(&path, "runtime");
    for (size_t i = record->frame_count; i-- > 0;) {
        const struct sampled_frame *frame = &record->frames[i];
        if (frame->id == FRAME_HOST)
            path_add_host(&path, names_find(names, process, NAME_TEXT, frame->address));
        else if (target && is_guest(frame))
            addresses_add_to_path(&target->addresses, frame, &path);
        else
            path_add_symbol(&path, NULL);
    }
    if (record->is_in_kernel)
        path_add_label(&path, "kernel");
    return path;
}

static struct path waiting_path(const struct target *target, const struct thread_snapshot *thread,
                                const struct groups *groups, struct tree *tree)
{
    struct path path =
        start_path(tree, groups, (uint32_t)target->process->pid, thread->id, thread->is_truncated);
    for (size_t i = thread->frames.count; i-- > 0;)
        path_add_symbol(&path, thread->frames.items[i]);
    if (thread_is(thread, "idle"))
        path_add_label(&path, "idle");
    else
        path_add_host(&path, thread->host_call);
    return path;
}

tapvm_error *target_sample_waiting(struct target *target, uint64_t samples,
                                   const struct groups *groups, struct tree *tree)
{
    struct snapshot snapshot = {.symbols = &target->addresses.symbols};
    tapvm_error *error = snapshot_take(&snapshot, target->process);
    if (!error)
        error = symbols_fetch(snapshot.symbols, target->process);
    for (size_t i = 0; !error && i < snapshot.threads.count; i++) {
        if (thread_is(&snapshot.threads.items[i], "running"))
            continue;
        struct path path = waiting_path(target, &snapshot.threads.items[i], groups, tree);
        path_count(&path, samples);
    }
    snapshot_free(&snapshot);
    return error;
}
