/* tapstat watch: each write to a variable or a range, and who made it. */
#include "bpf/tapstat/commands/watch/write_lines.h"
#include "bpf/tapstat/os/timer.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/scope.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/report/trace_lines.h"

#include "watch.skel.h"

#include <bpf/bpf.h>

#define PRINTING_PERIOD_NS (50 * NS_PER_MS)

struct watch_state {
    struct watching watching; /* first, so that a process can find the rest */
    uint64_t ring_bytes;

    struct ring *ring;
    struct timer timer;
    struct watch timer_watch;
    ARRAY(struct write_head *) unprinted;
    struct watched_process *leaving; /* no longer among the session's processes */
    uint64_t printed, orphaned;
    bool has_warned_of_absence;
};

static tapvm_error *keep_write(void *context, const void *record, size_t size)
{
    struct watch_state *state = context;
    struct write_head *copy = malloc(size);
    if (!copy || !ARRAY_PUSH(&state->unprinted, copy)) {
        free(copy);
        return error_out_of_memory();
    }
    memcpy(copy, record, size);
    return NULL;
}

static pid_t pid_of(const struct write_head *write)
{
    return (pid_t)stack_of(write)->key.process.pid;
}

/* All are of that process. The VM is asked about their stacks together. */
static tapvm_error *print_writes_of(struct watch_state *state, struct watched_process *watched,
                                    struct write_head *const *writes, size_t count)
{
    struct target *target = watched->target;
    struct stack_record **stacks = (struct stack_record **)calloc(count, sizeof(void *));
    if (!stacks)
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++)
        target_want_stack(target, stacks[i] = stack_of(writes[i]));
    struct unwound_samples unwound = {.addresses = &target->addresses};
    uint64_t asked_ns = now_ns();
    if (target_is_answering(target))
        target_note_outcome(target, asked_ns,
                            addresses_fetch(&target->addresses, target->process)
                                ?: unwound_samples_fetch(&unwound, target->process, stacks, count));
    tapvm_error *error = NULL;
    for (size_t i = 0, next = 0; !error && i < count; i++) {
        const struct unwound_sample *sample = unwound_samples_next(&unwound, stacks[i], &next);
        const struct watched_range *range = watched_process_range(watched, writes[i]->range);
        error = range ? write_line(watched, range, writes[i], sample) : NULL;
        ++*(range ? &state->printed : &state->orphaned);
    }
    unwound_samples_free(&unwound);
    free((void *)stacks);
    if (addresses_are_filling(&target->addresses))
        addresses_free(&target->addresses);
    return error;
}

static struct watched_process *find_watched(const struct watch_state *state, pid_t pid)
{
    if (state->leaving && state->leaving->target->process->pid == pid)
        return state->leaving;
    const struct process *process = scope_find(state->watching.session, pid);
    return process ? process->data : NULL;
}

static int by_process_and_time(const void *left_item, const void *right_item)
{
    const struct write_head *left = *(struct write_head *const *)left_item;
    const struct write_head *right = *(struct write_head *const *)right_item;
    return ASCENDING(pid_of(left), pid_of(right)) ?: ASCENDING(left->time_ns, right->time_ns);
}

static tapvm_error *print_writes(void *context)
{
    struct watch_state *state = context;
    tapvm_error *error = ring_drain(state->ring);
    ARRAY_SORT(&state->unprinted, by_process_and_time);
    struct write_head **writes = state->unprinted.items;
    size_t count = state->unprinted.count;
    state->watching.session->has_observed |= count > 0;
    for (size_t first = 0, end; !error && first < count; first = end) {
        for (end = first + 1; end < count && pid_of(writes[end]) == pid_of(writes[first]);)
            end++;
        struct watched_process *watched = find_watched(state, pid_of(writes[first]));
        if (watched)
            error = print_writes_of(state, watched, writes + first, end - first);
        else
            state->orphaned += end - first;
    }
    while (state->unprinted.count > 0)
        free(writes[--state->unprinted.count]);
    return error;
}

static tapvm_error *reach(struct watched_process *watched)
{
    int layouts = bpf_map__fd(watched->watching->bpf->maps.layouts);
    tapvm_error *error =
        target_is_sampled(watched->target) ? NULL : target_start(watched->target, layouts);
    /* It has made no engine yet. */
    if (error && tapvm_error_kind_of(error) == TAPVM_ERROR_UNSUPPORTED) {
        tapvm_error_free(error);
        return NULL;
    }
    return error ?: watched_process_update(watched);
}

/* Takes over the error. */
static void warn_of_gap(struct watched_process *watched, tapvm_error *error)
{
    const struct process *process = watched->target->process;
    if (error && !watched->has_warned && !process_is_gone(process)) {
        message("warning: not all instances of process %d are watched: %s", process->pid,
                tapvm_error_message(error));
        watched->has_warned = true;
    }
    tapvm_error_free(error);
}

/* NULL unless a variable was sought, and is in no module so far. */
static const tapvm_error *find_absence(const struct watch_state *state)
{
    const subject_array *subjects = &state->watching.subjects;
    for (size_t i = 0; i < subjects->count; i++)
        if (subjects->items[i].absence && !subjects->items[i].was_found)
            return subjects->items[i].absence;
    return NULL;
}

/* The VM waits meanwhile. Names or a memory are about to go, or a memory has come. */
static tapvm_error *on_knock(void *context)
{
    struct watched_process *watched = context;
    struct watch_state *state = (struct watch_state *)watched->watching;
    tapvm_error *error = print_writes(state);
    warn_of_gap(watched, watched_process_update(watched));
    if (find_absence(state) && !state->has_warned_of_absence) {
        message("warning: %s", tapvm_error_message(find_absence(state)));
        state->has_warned_of_absence = true;
    }
    return error;
}

static tapvm_error *on_timer(void *context)
{
    struct watch_state *state = context;
    const struct session *session = state->watching.session;
    for (size_t i = 0; i < session->processes.count; i++) {
        struct watched_process *watched = session->processes.items[i]->data;
        uint64_t asked_ns = now_ns();
        if (!watched || target_is_sampled(watched->target) || !target_is_answering(watched->target))
            continue;
        tapvm_error *error = reach(watched);
        if (target_is_sampled(watched->target))
            warn_of_gap(watched, error);
        else
            target_note_outcome(watched->target, asked_ns, error);
    }
    timer_set(&state->timer, now_ns() + PRINTING_PERIOD_NS);
    return print_writes(state);
}

static tapvm_error *start(struct session *session, void *context)
{
    struct watch_state *state = context;
    const subject_array *subjects = &state->watching.subjects;
    state->watching.session = session;
    if (subjects->count == 0)
        return usage_error(
            "say what to watch, as in --address settings.quota or --address 0xdc0+4");
    for (size_t i = 0; i < subjects->count; i++)
        if (subjects->items[i].variable || session->settings->module_filter)
            module_copies_want_all(session->copies);
    struct watch_bpf *bpf = state->watching.bpf = watch_bpf__open();
    if (!bpf)
        return error_out_of_memory();
    ring_set_size(bpf->maps.writes, state->ring_bytes);
    state->timer_watch = (struct watch){on_timer, state};
    tapvm_error *error = session_load(session, bpf->skeleton);
    if (!error)
        error = ring_open(&session->loop, bpf->maps.writes, keep_write, state, &state->ring);
    if (!error)
        error = timer_open(&state->timer, &session->loop, &state->timer_watch);
    if (!error)
        timer_set(&state->timer, now_ns() + PRINTING_PERIOD_NS);
    return error;
}

static tapvm_error *arrive(struct session *session, void *context, struct process *process)
{
    struct watch_state *state = context;
    struct watched_process *watched = calloc(1, sizeof *watched);
    struct target *target = watched ? target_new(process, (struct watch){on_knock, watched}) : NULL;
    if (!target) {
        free(watched);
        return error_out_of_memory();
    }
    target->linger.waits_for_memories = true;
    *watched = (struct watched_process){.watching = &state->watching, .target = target};
    process->data = watched;
    tapvm_error *error = reach(watched);
    if (error && session->settings->pids.count > 0)
        return error_prefix(error, "cannot watch process %d", process->pid);
    warn_of_gap(watched, error);
    return session->settings->pid && find_absence(state) ? error_copy(find_absence(state)) : NULL;
}

static void leave(void *context, struct process *process)
{
    struct watch_state *state = context;
    struct watched_process *watched = state->leaving = process->data;
    if (!watched)
        return;
    watched_process_clear(watched);
    tapvm_error_free(print_writes(state));
    state->leaving = NULL;
    /* After an exec, the pid's next program may be in the map already. */
    const struct process *successor = scope_find(state->watching.session, process->pid);
    if (!successor || successor == process || !successor->data)
        bpf_map_delete_elem(bpf_map__fd(state->watching.bpf->maps.layouts), &process->pid);
    target_free(watched->target);
    free(watched);
    process->data = NULL;
}

static tapvm_error *report(struct session *session, void *context, const struct window *window)
{
    struct watch_state *state = context;
    (void)window;
    for (size_t i = 0; i < session->processes.count; i++)
        if (session->processes.items[i]->data)
            watched_process_clear(session->processes.items[i]->data);
    tapvm_error *error = print_writes(state);
    if (error || find_absence(state))
        return error ?: error_copy(find_absence(state));
    losses_explain(session, &(struct loss_advice){.outcome = "writes were lost",
                                                  .for_ring = "use a larger --buffer"});
    report_filter_warn(&session->filter);
    return trace_write_end(state->printed, session_lost(session) + state->orphaned,
                           session->settings->format, output_file(session->output));
}

static void finish(void *context)
{
    struct watch_state *state = context;
    timer_close(&state->timer);
    ring_free(state->ring);
    while (state->unprinted.count > 0)
        free(state->unprinted.items[--state->unprinted.count]);
    free((void *)state->unprinted.items);
    subjects_free(&state->watching.subjects);
    watch_bpf__destroy(state->watching.bpf);
}

static const struct command_option options[] = {
    {"--address", "WHAT", "a variable (settings.quota) or a range (0xdc0+4); may be repeated",
     INTO(option_subject, watch_state, watching.subjects)},
    {"--memory", "N", "of a module that has several; by default the one exported as \"memory\"",
     INTO(option_memory, watch_state, watching.memory)},
    {"--buffer", "SIZE", "of the kernel's ring buffer; 16M by default",
     INTO(option_ring_size, watch_state, ring_bytes), .preset = "16M"},
    {0},
};

const struct command watch_command = {
    .name = "watch",
    .summary = "each write to a variable or an address, and who made it",
    .examples = "  tapstat watch --address settings.quota -p 4242\n"
                "  tapstat watch --address 0xdc0+4 -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_MODULE_FILTER | TAKES_SYMBOLS | TAKES_DURATION | TAKES_FORMAT,
    .needs = OFFER_BIT(watchpoints),
    .filtered = {.name = "function", .module = "module with a memory"},
    .options = options,
    .state_size = sizeof(struct watch_state),
    .start = start,
    .arrive = arrive,
    .leave = leave,
    .collect = print_writes,
    .report = report,
    .finish = finish,
};
