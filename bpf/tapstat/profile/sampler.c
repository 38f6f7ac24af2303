/* Runs the eBPF sampler, and joins its counts with the stacks that they belong to. */
#include "bpf/tapstat/profile/sampler.h"

#include "bpf/tapstat/message.h"
#include "bpf/tapstat/profile/clocks.h"
#include "bpf/tapstat/profile/target.h"
#include "bpf/tapstat/scope.h"
#include "bpf/tapstat/sums.h"
#include "probes/support/error.h"

#include "profile.skel.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define NAMING_PERIOD_NS (100 * NS_PER_MS)
/* Emptying the kernel's map has stacks sent again, in case their addresses have changed hands. */
#define COLLECTING_PERIOD_NS (2 * NS_PER_S)
#define MAX_STACKS (1 << 18)
/* Asking a frozen process holds up all the others, so this keeps that rare. */
#define QUIET_PER_WAIT 20

/* A stack that has been named, and whose count is in the kernel. */
struct counted_stack {
    struct stack_key key;
    struct path path;
    uint32_t counts_due; /* one for each time that it was sent; it can be in both maps */
};

struct timer {
    int fd;
    struct watch watch;
};

struct sampler {
    struct session *session;
    struct sampler_options options;
    struct tree *tree;

    struct profile_bpf *bpf;
    struct sums sums;
    struct ring *ring;
    struct clocks clocks;
    struct timer naming_timer, wall_timer;
    uint64_t collected_ns;

    ARRAY(struct stack_record *) unnamed;
    struct table counted;
};

static tapvm_error *keep_record(void *context, const void *record, size_t size)
{
    struct sampler *sampler = context;
    struct stack_record *copy = malloc(size);
    if (!copy || !ARRAY_PUSH(&sampler->unnamed, copy)) {
        free(copy);
        return error_out_of_memory();
    }
    memcpy(copy, record, size);
    return NULL;
}

static struct target *target_of(const struct sampler *sampler, const struct stack_record *record,
                                struct target *leaving)
{
    pid_t pid = (pid_t)record->key.process.pid;
    if (leaving && leaving->process->pid == pid)
        return leaving;
    for (size_t i = 0; i < sampler->session->processes.count; i++)
        if (sampler->session->processes.items[i]->pid == pid)
            return sampler->session->processes.items[i]->data;
    return NULL;
}

/* The target at this place among the session's processes, if it is worth asking now. */
static struct target *target_to_ask(const struct sampler *sampler, size_t index)
{
    const struct process *process = sampler->session->processes.items[index];
    struct target *target = process->data;
    return target && !process->has_exited && now_ns() >= target->quiet_until_ns ? target : NULL;
}

/* Takes over the error of a request that began at `asked_ns`. */
static void note_outcome(struct target *target, uint64_t asked_ns, tapvm_error *error)
{
    if (!error)
        return;
    target->quiet_until_ns = now_ns() + (now_ns() - asked_ns) * QUIET_PER_WAIT;
    /* It is exiting, or has made no engine yet. */
    tapvm_error_kind kind = tapvm_error_kind_of(error);
    bool is_expected = kind == TAPVM_ERROR_SYSTEM || kind == TAPVM_ERROR_UNSUPPORTED;
    if (!is_expected && !target->has_been_warned_of) {
        message("warning: the profile of process %d has gaps: %s", target->process->pid,
                tapvm_error_message(error));
        target->has_been_warned_of = true;
    }
    tapvm_error_free(error);
}

static bool name_stack(struct sampler *sampler, const struct stack_record *record,
                       const struct target *target)
{
    struct counted_stack *stack =
        table_add(&sampler->counted, &record->key, sizeof record->key, sizeof *stack);
    if (!stack)
        return false;
    stack->path = target_path(target, record, sampler->session->names, &sampler->options.groups,
                              sampler->tree);
    stack->counts_due++;
    return true;
}

/* `leaving` is a target that is no longer among the session's processes, or NULL. */
static tapvm_error *name_stacks(struct sampler *sampler, struct target *leaving)
{
    tapvm_error *error = ring_drain(sampler->ring);
    bool has_memory = true;
    for (size_t i = 0; i < sampler->unnamed.count; i++) {
        struct target *target = target_of(sampler, sampler->unnamed.items[i], leaving);
        if (target)
            target_want_stack(target, sampler->unnamed.items[i]);
    }
    for (size_t i = 0; i < sampler->session->processes.count; i++) {
        struct target *target = target_to_ask(sampler, i);
        uint64_t asked_ns = now_ns();
        if (target)
            note_outcome(target, asked_ns, addresses_fetch(&target->addresses, target->process));
    }
    for (size_t i = 0; i < sampler->unnamed.count; i++) {
        struct stack_record *record = sampler->unnamed.items[i];
        has_memory &= name_stack(sampler, record, target_of(sampler, record, leaving));
        free(record);
    }
    sampler->unnamed.count = 0;
    return error || has_memory ? error : error_out_of_memory();
}

static tapvm_error *add_count(void *context, const void *key, const void *count)
{
    struct sampler *sampler = context;
    struct counted_stack *stack = table_find(&sampler->counted, key, sizeof(struct stack_key));
    if (!stack || stack->counts_due == 0) {
        /* It was sent just before the maps were switched. */
        tapvm_error *error = name_stacks(sampler, NULL);
        if (error)
            return error;
        stack = table_find(&sampler->counted, key, sizeof(struct stack_key));
    }
    path_count(stack ? &stack->path : &(struct path){.tree = sampler->tree},
               *(const uint64_t *)count);
    if (stack && stack->counts_due > 0)
        stack->counts_due--;
    return NULL;
}

static tapvm_error *forget_counted(struct sampler *sampler)
{
    struct table all = sampler->counted;
    sampler->counted = (struct table){0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < all.list.count; i++) {
        const struct counted_stack *stack = all.list.items[i];
        if (stack->counts_due == 0)
            continue;
        struct counted_stack *kept =
            table_add(&sampler->counted, stack, sizeof stack->key, sizeof *stack);
        has_memory = kept;
        if (kept)
            *kept = *stack;
    }
    table_clear(&all);
    return has_memory ? NULL : error_out_of_memory();
}

tapvm_error *sampler_collect(struct sampler *sampler)
{
    sampler->collected_ns = now_ns();
    tapvm_error *error = name_stacks(sampler, NULL);
    if (!error)
        error = sums_take(&sampler->sums, add_count, sampler);
    return error ? error : forget_counted(sampler);
}

void sampler_begin_interval(struct sampler *sampler)
{
    tree_clear_samples(sampler->tree);
    if (!tree_is_filling(sampler->tree))
        return;
    /* All that points into the tree goes with it. The few samples that await a count are lost. */
    table_clear(&sampler->counted);
    for (size_t i = 0; i < sampler->session->processes.count; i++) {
        struct target *target = sampler->session->processes.items[i]->data;
        if (target)
            addresses_free(&target->addresses);
    }
    tree_clear(sampler->tree);
}

static int layouts_of(const struct sampler *sampler)
{
    return bpf_map__fd(sampler->bpf->maps.layouts);
}

static uint64_t read_ticks(const struct timer *timer)
{
    uint64_t ticks;
    return read(timer->fd, &ticks, sizeof ticks) == sizeof ticks ? ticks : 0;
}

static tapvm_error *on_naming_timer(void *context)
{
    struct sampler *sampler = context;
    read_ticks(&sampler->naming_timer);
    for (size_t i = 0; i < sampler->session->processes.count; i++) {
        struct target *target = target_to_ask(sampler, i);
        uint64_t asked_ns = now_ns();
        if (target && !target->is_sampled)
            note_outcome(target, asked_ns, target_start(target, layouts_of(sampler)));
        if (target)
            addresses_trim(&target->addresses);
    }
    return now_ns() - sampler->collected_ns >= COLLECTING_PERIOD_NS ? sampler_collect(sampler)
                                                                    : name_stacks(sampler, NULL);
}

/* Ticks that tapstat was too busy for count too, for the stacks as they are now. */
static tapvm_error *on_wall_timer(void *context)
{
    struct sampler *sampler = context;
    uint64_t ticks = read_ticks(&sampler->wall_timer);
    for (size_t i = 0; i < sampler->session->processes.count; i++) {
        struct target *target = target_to_ask(sampler, i);
        uint64_t asked_ns = now_ns();
        if (target && target->is_sampled)
            note_outcome(
                target, asked_ns,
                target_sample_waiting(target, ticks, &sampler->options.groups, sampler->tree));
    }
    return NULL;
}

static tapvm_error *start_timer(struct sampler *sampler, struct timer *timer, uint64_t period_ns,
                                tapvm_error *(*ready)(void *context))
{
    *timer = (struct timer){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                            {ready, sampler}};
    struct itimerspec beat = {timespec_from_ns(period_ns), timespec_from_ns(period_ns)};
    if (timer->fd < 0 || timerfd_settime(timer->fd, 0, &beat, NULL) != 0)
        return error_from_errno("cannot start a timer");
    return loop_watch(&sampler->session->loop, timer->fd, &timer->watch);
}

tapvm_error *sampler_open(struct session *session, const struct sampler_options *options,
                          struct tree *tree, struct sampler **made)
{
    struct sampler *sampler = *made = malloc(sizeof *sampler);
    if (!sampler)
        return error_out_of_memory();
    *sampler = (struct sampler){.session = session,
                                .options = *options,
                                .tree = tree,
                                .bpf = profile_bpf__open(),
                                .naming_timer.fd = -1,
                                .wall_timer.fd = -1,
                                .collected_ns = now_ns()};
    struct profile_bpf *bpf = sampler->bpf;
    if (!bpf)
        return error_out_of_memory();
    bpf->rodata->is_wall = options->is_wall;
    tapvm_error *error = session_load(session, bpf->skeleton);
    if (!error)
        error = sums_open(&sampler->sums, bpf->maps.samples, sizeof(struct stack_key),
                          sizeof(uint64_t), MAX_STACKS);
    if (!error)
        error =
            ring_open(&session->loop, bpf->maps.stack_ring, keep_record, sampler, &sampler->ring);
    if (!error)
        error = clocks_start(&sampler->clocks, bpf->progs.sample, options->hz);
    if (!error)
        error = start_timer(sampler, &sampler->naming_timer, NAMING_PERIOD_NS, on_naming_timer);
    if (!error && options->is_wall)
        error = start_timer(sampler, &sampler->wall_timer, NS_PER_S / options->hz, on_wall_timer);
    return error;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    clocks_stop(&sampler->clocks);
    if (sampler->naming_timer.fd >= 0)
        close(sampler->naming_timer.fd);
    if (sampler->wall_timer.fd >= 0)
        close(sampler->wall_timer.fd);
    ring_free(sampler->ring);
    sums_close(&sampler->sums);
    profile_bpf__destroy(sampler->bpf);
    for (size_t i = 0; i < sampler->unnamed.count; i++)
        free(sampler->unnamed.items[i]);
    free((void *)sampler->unnamed.items);
    table_clear(&sampler->counted);
    free(sampler);
}

static tapvm_error *name_before_unload(void *sampler)
{
    return name_stacks(sampler, NULL);
}

tapvm_error *sampler_add(struct sampler *sampler, struct process *process)
{
    struct target *target = process->data =
        target_new(process, (struct watch){name_before_unload, sampler});
    if (!target)
        return error_out_of_memory();
    uint64_t asked_ns = now_ns();
    tapvm_error *error = target_start(target, layouts_of(sampler));
    if (error && sampler->session->settings->pid &&
        tapvm_error_kind_of(error) != TAPVM_ERROR_UNSUPPORTED)
        return error_prefix(error, "cannot profile process %d", process->pid);
    note_outcome(target, asked_ns, error);
    return NULL;
}

void sampler_remove(struct sampler *sampler, struct process *process)
{
    if (!process->data)
        return;
    /* After an exec, the pid's next program may be in the map already. */
    const struct process *successor = scope_find(sampler->session, process->pid);
    if (!successor || !successor->data)
        bpf_map_delete_elem(layouts_of(sampler), &process->pid);
    warn_of(name_stacks(sampler, process->data));
    target_free(process->data);
}
