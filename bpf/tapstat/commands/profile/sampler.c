/* Runs the eBPF sampler, and joins its counts with the stacks that they belong to. */
#include "bpf/tapstat/commands/profile/sampler.h"

#include "bpf/tapstat/commands/profile/clocks.h"
#include "bpf/tapstat/commands/profile/wall.h"
#include "bpf/tapstat/kernel/sums.h"
#include "bpf/tapstat/os/timer.h"
#include "bpf/tapstat/session/label_groups.h"
#include "bpf/tapstat/values/path_filter.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

#include "profile.skel.h"

#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HZ 10000
#define NAMING_PERIOD_NS (100 * NS_PER_MS)
/* Emptying the kernel's map has stacks sent again, in case their addresses have changed hands. */
#define COLLECTING_PERIOD_NS (2 * NS_PER_S)
#define MAX_CACHE_BYTES (32 << 20)

/* A stack that has been named, and whose count is in the kernel. */
struct counted_stack {
    struct stack_key key;
    struct thread_key thread;
    struct path path;
    uint32_t counts_due; /* one for each time that it was sent; it can be in both maps */
};

/* A timer that goes off at a steady rate. */
struct beat {
    struct timer timer;
    struct watch watch;
    uint64_t period_ns, due_ns;
};

struct sampler {
    struct session *session;
    struct sampler_options options;
    struct tree *tree;

    struct profile_bpf *bpf; /* NULL if the session has programs of its own */
    int layouts;
    struct sums sums;
    struct ring *ring;
    struct clocks clocks;
    struct beat naming_beat, wall_beat;
    uint64_t collected_ns;

    ARRAY(struct target *) targets; /* oldest first: after an exec, two may have one pid */
    ARRAY(struct stack_record *) unnamed;
    struct set counted;
    struct wall wall;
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

static struct target *target_of(const struct sampler *sampler, pid_t pid)
{
    for (size_t i = 0; i < sampler->targets.count; i++)
        if (sampler->targets.items[i]->process->pid == pid)
            return sampler->targets.items[i];
    return NULL;
}

/* The target at this place, if it is worth asking now. */
static struct target *target_to_ask(const struct sampler *sampler, size_t index)
{
    struct target *target = sampler->targets.items[index];
    return target_is_answering(target) ? target : NULL;
}

static bool name_stack(struct sampler *sampler, const struct stack_record *record,
                       const struct target *target, const struct unwound_sample *unwound)
{
    struct counted_stack *stack =
        set_add(&sampler->counted, &record->key, sizeof record->key, sizeof *stack);
    if (!stack)
        return false;
    stack->path = target_path(target, record, unwound, sampler->session->names,
                              &sampler->options.start, sampler->tree);
    stack->thread = thread_of(record);
    stack->counts_due++;
    return true;
}

static size_t cache_bytes(const struct sampler *sampler)
{
    size_t bytes = 0;
    for (size_t i = 0; i < sampler->targets.count; i++)
        bytes += addresses_bytes(&sampler->targets.items[i]->addresses);
    return bytes;
}

/* After each use. When all together are too large, only one that is over its share gives way. */
static void trim_cache(const struct sampler *sampler, struct addresses *cache)
{
    bool is_over_share = addresses_bytes(cache) * sampler->targets.count > MAX_CACHE_BYTES;
    if (addresses_are_filling(cache) || (is_over_share && cache_bytes(sampler) > MAX_CACHE_BYTES))
        addresses_free(cache);
}

/* Frees the records, which are all the target's. That may be NULL. False without memory. */
static bool name_stacks_of(struct sampler *sampler, struct target *target,
                           struct stack_record **records, size_t count)
{
    for (size_t i = 0; target && i < count; i++)
        target_want_stack(target, records[i]);
    uint64_t asked_ns = now_ns();
    struct unwound_samples unwound = {.addresses = target ? &target->addresses : NULL};
    if (target && target_is_answering(target)) {
        tapvm_error *error = addresses_fetch(&target->addresses, target->process);
        if (!error)
            error = unwound_samples_fetch(&unwound, target->process, records, count);
        target_note_outcome(target, asked_ns, error);
    }

    bool has_memory = true;
    for (size_t i = 0, next = 0; i < count; i++) {
        has_memory &= name_stack(sampler, records[i], target,
                                 unwound_samples_next(&unwound, records[i], &next));
        free(records[i]);
    }
    unwound_samples_free(&unwound);
    if (target)
        trim_cache(sampler, &target->addresses);
    return has_memory;
}

static int by_pid(const void *left_item, const void *right_item)
{
    uint32_t left = (*(struct stack_record *const *)left_item)->key.process.pid;
    uint32_t right = (*(struct stack_record *const *)right_item)->key.process.pid;
    return ASCENDING(left, right);
}

/* One process at a time, so that only one cache is ever past its limit. */
static tapvm_error *name_stacks(struct sampler *sampler)
{
    tapvm_error *error = ring_drain(sampler->ring);
    struct stack_record **records = sampler->unnamed.items;
    size_t count = sampler->unnamed.count;
    if (count > 1)
        qsort((void *)records, count, sizeof *records, by_pid);

    bool has_memory = true;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && by_pid(&records[first], &records[end]) == 0;)
            end++;
        has_memory &=
            name_stacks_of(sampler, target_of(sampler, (pid_t)records[first]->key.process.pid),
                           &records[first], end - first);
    }
    sampler->unnamed.count = 0;
    return error || has_memory ? error : error_out_of_memory();
}

static tapvm_error *add_count(void *context, const void *key, const void *count)
{
    struct sampler *sampler = context;
    struct counted_stack *stack = set_find(&sampler->counted, key, sizeof(struct stack_key));
    if (!stack || stack->counts_due == 0) {
        /* It was sent just before the maps were switched. */
        tapvm_error *error = name_stacks(sampler);
        if (error)
            return error;
        stack = set_find(&sampler->counted, key, sizeof(struct stack_key));
    }
    uint64_t samples = *(const uint64_t *)count;
    if (!stack) {
        sampler->tree->dropped += samples;
        return NULL;
    }
    path_count(&stack->path, samples);
    if (sampler->options.is_wall)
        wall_note_cpu_samples(&sampler->wall, stack->thread, samples);
    if (stack->counts_due > 0)
        stack->counts_due--;
    return NULL;
}

static void forget_counted(struct sampler *sampler)
{
    for (size_t i = sampler->counted.count; i-- > 0;) {
        const struct counted_stack *stack = sampler->counted.items[i];
        if (stack->counts_due == 0)
            set_remove(&sampler->counted, stack);
    }
}

tapvm_error *sampler_collect(struct sampler *sampler)
{
    sampler->collected_ns = now_ns();
    tapvm_error *error = name_stacks(sampler);
    if (!error)
        error = sums_take(&sampler->sums, add_count, sampler);
    if (!error)
        forget_counted(sampler);
    return error;
}

void sampler_end_interval(struct sampler *sampler)
{
    struct stack_start *start = &sampler->options.start;
    wall_settle(&sampler->wall);
    if (sampler->tree->nodes.count > 0)
        label_groups_warn(&start->groups, start->has_seen_label);
}

void sampler_begin_interval(struct sampler *sampler)
{
    tree_clear_samples(sampler->tree);
    if (!tree_is_filling(sampler->tree))
        return;
    /* All that points into the tree goes with it. The few samples that await a count are lost. */
    set_clear(&sampler->counted);
    for (size_t i = 0; i < sampler->targets.count; i++)
        addresses_free(&sampler->targets.items[i]->addresses);
    tree_clear(sampler->tree);
}

/* How many periods have passed since the last call. */
static uint64_t take_ticks(struct beat *beat)
{
    uint64_t ticks = (now_ns() + beat->period_ns - beat->due_ns) / beat->period_ns;
    beat->due_ns += ticks * beat->period_ns;
    timer_set(&beat->timer, beat->due_ns);
    return ticks;
}

static tapvm_error *on_naming_beat(void *context)
{
    struct sampler *sampler = context;
    take_ticks(&sampler->naming_beat);
    for (size_t i = 0; i < sampler->targets.count; i++) {
        struct target *target = target_to_ask(sampler, i);
        uint64_t asked_ns = now_ns();
        if (target && (!target_is_sampled(target) || target->lacks_wasm))
            target_note_outcome(target, asked_ns, target_start(target, sampler->layouts));
    }
    return now_ns() - sampler->collected_ns >= COLLECTING_PERIOD_NS ? sampler_collect(sampler)
                                                                    : name_stacks(sampler);
}

/* Ticks that tapstat was too busy for count too, for the stacks as they are now. */
static tapvm_error *on_wall_beat(void *context)
{
    struct sampler *sampler = context;
    uint64_t ticks = take_ticks(&sampler->wall_beat);
    for (size_t i = 0; i < sampler->targets.count; i++) {
        struct target *target = target_to_ask(sampler, i);
        uint64_t asked_ns = now_ns();
        if (!target || !target_is_sampled(target))
            continue;
        target_note_outcome(target, asked_ns, wall_tick(&sampler->wall, target, ticks));
        trim_cache(sampler, &target->addresses);
    }
    return NULL;
}

static tapvm_error *start_beat(struct sampler *sampler, struct beat *beat, uint64_t period_ns,
                               tapvm_error *(*ready)(void *context))
{
    *beat = (struct beat){
        .watch = {ready, sampler}, .period_ns = period_ns, .due_ns = now_ns() + period_ns};
    tapvm_error *error = timer_open(&beat->timer, &sampler->session->loop, &beat->watch);
    if (!error)
        timer_set(&beat->timer, beat->due_ns);
    return error;
}

tapvm_error *option_hz(const char *text, void *hz)
{
    return option_up_to(MAX_HZ, text, hz);
}

/* NULL without memory. */
static struct sampler *sampler_new(struct session *session, const struct sampler_options *options,
                                   struct tree *tree)
{
    struct sampler *sampler = malloc(sizeof *sampler);
    if (!sampler)
        return NULL;
    struct stack_start *start = &sampler->options.start;
    *sampler = (struct sampler){
        .session = session,
        .options = *options,
        .tree = tree,
        .wall = {.tree = tree, .start = start, .goroutines = {.tree = tree, .start = start}}};
    return sampler;
}

/* Once the session has loaded the programs. */
static tapvm_error *run(struct sampler *sampler)
{
    struct session *session = sampler->session;
    const struct sampler_options *options = &sampler->options;
    const struct bpf_object *object = session->programs.object;
    sampler->layouts = bpf_object__find_map_fd_by_name(object, "layouts");
    if (session->settings->path_filter)
        sampler->wall.serving_threads = bpf_object__find_map_by_name(object, "serving_threads");
    sampler->collected_ns = now_ns();
    tapvm_error *error = sums_open(&sampler->sums, bpf_object__find_map_by_name(object, "samples"),
                                   sizeof(struct stack_key), sizeof(uint64_t), MAX_STACKS);
    if (!error)
        error = ring_open(&session->loop, bpf_object__find_map_by_name(object, "stack_ring"),
                          keep_record, sampler, &sampler->ring);
    if (!error)
        error = clocks_start(&sampler->clocks, bpf_object__find_program_by_name(object, "sample"),
                             options->hz);
    if (!error)
        error = start_beat(sampler, &sampler->naming_beat, NAMING_PERIOD_NS, on_naming_beat);
    if (!error && options->is_wall)
        error = start_beat(sampler, &sampler->wall_beat, NS_PER_S / options->hz, on_wall_beat);
    return error;
}

tapvm_error *sampler_start(struct session *session, const struct sampler_options *options,
                           struct tree *tree, struct sampler **made)
{
    *made = sampler_new(session, options, tree);
    return *made ? run(*made) : error_out_of_memory();
}

void sampler_leave_out(struct bpf_object *object)
{
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "sample"), false);
    /* These two take memory even while they are empty. */
    bpf_map__set_autocreate(bpf_object__find_map_by_name(object, "stack_ring"), false);
    bpf_map__set_autocreate(bpf_object__find_map_by_name(object, "layouts"), false);
}

tapvm_error *sampler_open(struct session *session, const struct sampler_options *options,
                          struct tree *tree, struct sampler **made)
{
    struct sampler *sampler = *made = sampler_new(session, options, tree);
    if (!sampler)
        return error_out_of_memory();
    tapvm_error *error = label_groups_check(session, &options->start.groups);
    if (error)
        return error;
    struct profile_bpf *bpf = sampler->bpf = profile_bpf__open();
    if (!bpf)
        return error_out_of_memory();
    bpf->rodata->is_wall = options->is_wall;
    bpf->rodata->needs = options->block_needs;
    bpf_program__set_autoload(bpf->progs.block__count, options->block_needs.blocks);
    error =
        path_filter_configure(session->settings, bpf->obj, &bpf->rodata_captures->capture_settings);
    if (!error)
        error = session_load(session, bpf->skeleton);
    return error ?: run(sampler);
}

const __u64 *sampler_spilled(const struct sampler *sampler)
{
    return &sampler->bpf->bss->spilled;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    clocks_stop(&sampler->clocks);
    timer_close(&sampler->naming_beat.timer);
    timer_close(&sampler->wall_beat.timer);
    ring_free(sampler->ring);
    sums_close(&sampler->sums);
    profile_bpf__destroy(sampler->bpf);
    for (size_t i = 0; i < sampler->unnamed.count; i++)
        free(sampler->unnamed.items[i]);
    free((void *)sampler->unnamed.items);
    free((void *)sampler->targets.items);
    set_clear(&sampler->counted);
    wall_clear(&sampler->wall);
    free(sampler);
}

static tapvm_error *name_before_unload(void *sampler)
{
    return name_stacks(sampler);
}

tapvm_error *sampler_add(struct sampler *sampler, struct process *process)
{
    if (!ARRAY_RESERVE(&sampler->targets, sampler->targets.count + 1))
        return error_out_of_memory();
    struct target *target = target_new(process, (struct watch){name_before_unload, sampler});
    if (!target)
        return error_out_of_memory();
    sampler->targets.items[sampler->targets.count++] = target;
    uint64_t asked_ns = now_ns();
    tapvm_error *error = target_start(target, sampler->layouts);
    if (error && sampler->session->settings->pids.count > 0 &&
        tapvm_error_kind_of(error) != TAPVM_ERROR_UNSUPPORTED)
        return error_prefix(error, "cannot profile process %d", process->pid);
    target_note_outcome(target, asked_ns, error);
    return NULL;
}

void sampler_remove(struct sampler *sampler, struct process *process)
{
    for (size_t i = 0; i < sampler->targets.count; i++) {
        struct target *target = sampler->targets.items[i];
        if (target->process != process)
            continue;
        warn_of(name_stacks(sampler));
        ARRAY_REMOVE(&sampler->targets, i);
        target_free(target);
        /* After an exec, the pid's next program may be in the map already. */
        if (!target_of(sampler, process->pid))
            bpf_map_delete_elem(sampler->layouts, &process->pid);
        return;
    }
}
