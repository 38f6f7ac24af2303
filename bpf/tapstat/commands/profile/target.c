/* Starts the sampling of one process, and turns its stacks into paths in the tree. */
#include "bpf/tapstat/commands/profile/target.h"

#include "bpf/tapstat/kernel/sent_names.h"
#include "bpf/tapstat/target/target_labels.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "vm/stack_layout.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Waiting for one process holds up all the others, so a slow one gets a small share of the time. */
#define QUIET_PER_WAIT 3
/* A process that closes its control channel to exit or exec has done so within this. */
#define EXIT_LAG_NS (500 * NS_PER_MS)

bool target_is_answering(struct target *target)
{
    const struct process *process = target->process;
    target->is_silent &= process->flush == FLUSH_AWAITED || process->flush == FLUSH_OVERDUE;
    return !process->has_exited && !target->is_silent && now_ns() >= target->quiet_until_ns;
}

void target_note_outcome(struct target *target, uint64_t asked_ns, tapvm_error *error)
{
    if (!error) {
        target->failing_since_ns = 0;
        return;
    }
    if (!target->failing_since_ns)
        target->failing_since_ns = asked_ns;
    target->quiet_until_ns = now_ns() + (now_ns() - asked_ns) * QUIET_PER_WAIT;
    tapvm_error_kind kind = tapvm_error_kind_of(error);
    if (kind == TAPVM_ERROR_LIMIT) {
        /* It may be frozen. The answer to this, which nothing waits for, shows when it is back. */
        process_request_flush(target->process);
        target->is_silent = true;
    }
    /* It has made no engine yet, or may be exiting. */
    bool is_expected =
        kind == TAPVM_ERROR_UNSUPPORTED ||
        (kind == TAPVM_ERROR_SYSTEM &&
         (now_ns() - target->failing_since_ns < EXIT_LAG_NS || process_is_gone(target->process)));
    if (!is_expected && !target->has_been_warned_of) {
        message("warning: the profile of process %d has gaps: %s", target->process->pid,
                tapvm_error_message(error));
        target->has_been_warned_of = true;
    }
    tapvm_error_free(error);
}

struct target *target_new(struct process *process, struct watch on_knock)
{
    struct target *target = malloc(sizeof *target);
    if (target)
        *target = (struct target){.process = process, .on_knock = on_knock};
    return target;
}

void target_free(struct target *target)
{
    linger_close(&target->linger);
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
#define OPTIONAL(name) "s?I"
    *layout = (struct stack_layout){0};
    bool has_wasm = json_object_get(reply, "thread_activation");
    if (json_unpack(reply, has_wasm ? "{s?I}" : "{sI}", "thread_chain", &layout->thread_chain) !=
            0 ||
        (has_wasm && json_unpack(reply, "{" STACK_LAYOUT(FORMAT)
                                            LATER_STACK_LAYOUT(OPTIONAL) "}" STACK_LAYOUT(PAIR)
                                                LATER_STACK_LAYOUT(PAIR)) != 0))
        error = usage_error("this tapstat cannot read its stacks; use the "
                            "one that came with that tapvm");
    json_decref(reply);
    return error;
}

tapvm_error *target_start(struct target *target, int layouts)
{
    struct stack_layout layout;
    process_is_connected(target->process); /* drops the session of an earlier program */
    tapvm_error *error = ask_layout(target->process, &layout);
    if (!error && !target->linger.is_open) {
        addresses_free(&target->addresses);
        error = linger_open(&target->linger, target->process, target->on_knock);
    }
    if (!error && bpf_map_update_elem(layouts, &target->process->pid, &layout, BPF_ANY) < 0)
        error = errno == E2BIG ? tapvm_error_new(TAPVM_ERROR_LIMIT, "there are over %d processes",
                                                 MAX_SAMPLED_PROCESSES)
                               : error_from_errno("cannot write to an eBPF map");
    target->has_layout = !error;
    target->lacks_wasm = !error && layout.thread_chain && !layout.thread_activation;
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

static void add_sampled(struct path *path, const struct target *target,
                        const struct stack_record *record, const struct sampled_frame *frame,
                        struct sent_names *names)
{
    if (frame->id == FRAME_HOST)
        path_add_host(path,
                      sent_names_find(names, &record->key.process, NAME_TEXT, frame->address));
    else if (target && is_guest(frame))
        addresses_add_to_path(&target->addresses, frame, path);
    else
        path_add_frame(path, NULL);
}

const json_t *target_labels_for(const struct target *target, struct stack_start *start,
                                const struct frame_name *frame)
{
    if (!target || (!start->has_tags && start->groups.label_count == 0))
        return NULL;
    const json_t *labels = target_labels(target->process, frame ? frame->place.id : 0);
    for (size_t i = 0; i < start->groups.label_count; i++)
        start->has_seen_label[i] |= *label_in(labels, start->groups.labels[i]) != '\0';
    return labels;
}

/* NULL if no guest frame is known. */
static const struct frame_name *innermost_named(const struct target *target,
                                                const struct stack_record *record)
{
    for (size_t i = 0; target && i < record->frame_count; i++) {
        struct frame_name *const *names;
        if (is_guest(&record->frames[i]) &&
            addresses_find(&target->addresses, &record->frames[i], &names) > 0 && names[0] &&
            names[0]->name)
            return names[0];
    }
    return NULL;
}

/* Outside a call into a guest, the name of the thread tells. */
static const char *activity_of(const struct stack_record *record)
{
    char thread[THREAD_NAME_SIZE + 1] = "";
    memcpy(thread, record->thread_name, THREAD_NAME_SIZE);
    if (!*thread)
        return "guest";
    if (strcmp(thread, "tapvm-compile") == 0 || strcmp(thread, "tapvm-optimise") == 0)
        return "compiler";
    return strcmp(thread, "tapvm-watcher") == 0 ? "runtime" : "host";
}

static void add_tags(struct path *path, const struct stack_record *record,
                     const struct frame_name *frame, const json_t *labels)
{
    char pid[sizeof "4294967295"];
    snprintf(pid, sizeof pid, "%u", record->key.process.pid);
    path_add_tag(path, TAG_PROCESS, pid);
    path_add_tag(path, TAG_ACTIVITY, activity_of(record));
    if (frame)
        path_add_tag(path, TAG_MODULE, frame->module);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)labels, key, value)
        path_add_tag(path, key, json_string_value(value));
}

struct path target_path(const struct target *target, const struct stack_record *record,
                        const struct unwound_sample *unwound, struct sent_names *names,
                        struct stack_start *start, struct tree *tree)
{
    bool is_truncated =
        unwound ? unwound->is_truncated : record->is_truncated || is_sample_in_go(record);
    if (unwound && unwound->frames.count == 0)
        unwound = NULL;
    const struct frame_name *innermost = innermost_named(target, record);
    struct stack_owner owner = {.thread = thread_of(record),
                                .goroutine =
                                    unwound && unwound->is_of_goroutine ? record->goroutine.id : 0,
                                .labels = target_labels_for(target, start, innermost)};
    struct path path = {.tree = tree};
    if (start->has_tags)
        add_tags(&path, record, innermost, owner.labels);
    path_add_owner(&path, &start->groups, owner, is_truncated);
    if (record->frame_count == 0 && record->thread_name[0])
        path_add_label(&path, "native %.*s", THREAD_NAME_SIZE, record->thread_name);
    else if (record->frame_count == 0)
        path_add_label(&path, "runtime");
    for (size_t i = unwound ? unwound->frames.count : record->frame_count; i-- > 0;) {
        const struct sampled_frame *sampled =
            unwound ? unwound->frames.items[i].sampled : &record->frames[i];
        if (sampled)
            add_sampled(&path, target, record, sampled, names);
        else
            path_add_frame(&path, unwound->frames.items[i].name);
    }
    if (record->is_collecting)
        path_add_label(&path, "garbage collection");
    if (record->is_in_kernel)
        path_add_label(&path, "kernel");
    return path;
}
