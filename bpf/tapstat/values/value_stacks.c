#include "bpf/tapstat/values/value_stacks.h"

#include "bpf/tapstat/session/scope.h"
#include "bpf/tapstat/target/frame_output.h"
#include "bpf/tapstat/target/linger.h"
#include "bpf/tapstat/values/value_output.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <sys/param.h>

/* A VM that does not answer holds up the loop, so it is asked only this share of the time. */
#define PAUSE_PER_FAILED_TIME 20

struct stack_names {
    struct frame_names names;
    struct linger_session linger;
    uint64_t retry_ns;
    bool has_warned;
};

static tapvm_error *collect_now(void *session)
{
    return session_collect(session);
}

static void warn_once(struct stack_names *known, struct process *process, tapvm_error *error)
{
    if (error && !known->has_warned && !process_is_gone(process) &&
        tapvm_error_kind_of(error) != TAPVM_ERROR_UNSUPPORTED) {
        known->has_warned = true;
        warn_of(error_prefix(error, "frames of process %d may be unknown", process->pid));
    } else {
        tapvm_error_free(error);
    }
}

static tapvm_error *linger(struct session *session, struct process *process)
{
    struct stack_names *known = process->data;
    return linger_open(&known->linger, process, (struct watch){collect_now, session});
}

tapvm_error *value_stacks_arrive(struct session *session, struct process *process)
{
    value_stacks_leave(process);
    process->data = calloc(1, sizeof(struct stack_names));
    if (!process->data)
        return error_out_of_memory();
    warn_once(process->data, process, linger(session, process));
    return NULL;
}

void value_stacks_leave(struct process *process)
{
    struct stack_names *known = process->data;
    if (!known)
        return;
    linger_close(&known->linger);
    frame_names_clear(&known->names);
    free(known);
    process->data = NULL;
}

static void fetch(struct stack_names *known, struct process *process)
{
    uint64_t start_ns = now_ns();
    if (known->names.fetched == known->names.places.count || start_ns < known->retry_ns)
        return;
    tapvm_error *error = frame_names_fetch(&known->names, process);
    if (error)
        known->retry_ns = start_ns + (now_ns() - start_ns) * PAUSE_PER_FAILED_TIME;
    warn_once(known, process, error);
}

/* Without a session, the VM had no engine yet, or has called exec and so reuses its ids. */
static void renew(struct session *session, struct process *process)
{
    struct stack_names *known = process->data;
    if (known->names.places.count > MAX_FRAME_NAMES - TAPVM_USDT_MAX_PLACES)
        frame_names_clear(&known->names);
    if (known->linger.is_open || known->has_warned || process_is_gone(process))
        return;
    tapvm_error *error = linger(session, process);
    if (!error)
        frame_names_clear(&known->names);
    warn_once(known, process, error);
}

void value_stacks_name(struct session *session, pid_t pid, const struct tapvm_usdt_capture *capture,
                       struct named_stack *stack)
{
    *stack = (struct named_stack){.count = capture->place_count, .is_cut = capture->is_stack_cut};
    struct process *process = scope_find(session, pid);
    struct stack_names *known = process ? process->data : NULL;
    if (!known)
        return;
    renew(session, process);
    for (size_t i = 0; i < stack->count; i++) {
        const struct tapvm_usdt_place *given = &captured_places(capture)[i];
        struct place place = {given->id, given->offset, MIN(given->tier, TIER_SUSPENDED)};
        stack->frames[i] =
            set_add(&known->names.places, &place, sizeof place, sizeof(struct frame_name));
    }
    fetch(known, process);
}

json_t *with_stack(json_t *object, const struct named_stack *stack)
{
    return with_members(object,
                        json_pack("{so so*}", "frames", frames_json(stack->frames, stack->count),
                                  "truncated", stack->is_cut ? json_true() : NULL));
}

void stack_print(const struct named_stack *stack, FILE *file)
{
    frames_print(stack->frames, stack->count, file);
    if (stack->is_cut)
        fputs("        ... outer frames are left out\n", file);
}
