/* All slices share one tree of stacks, which is rebuilt from them when it is filling up. */
#include "bpf/tapstat/commands/serve/history.h"

#include "probes/base/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_STACK_COUNTS (1 << 21)

tapvm_error *history_open(struct history *history, struct session *session, uint32_t hz)
{
    *history = (struct history){.session = session, .hz = hz, .end_ns = now_ns()};
    struct sampler_options options = {.hz = hz, .start.has_tags = true};
    return sampler_start(session, &options, &history->tree, &history->sampler);
}

void history_close(struct history *history)
{
    sampler_free(history->sampler);
    for (size_t i = 0; i < history->slices.count; i++)
        free(history->slices.items[i].stacks.items);
    free(history->slices.items);
    tree_clear(&history->tree);
}

static tapvm_error *add_slice(struct history *history)
{
    uint64_t lost = session_lost(history->session);
    struct slice slice = {.start_ns = history->end_ns,
                          .end_ns = now_ns(),
                          .lost = history->tree.dropped + lost - history->lost};
    for (size_t i = 0; i < history->tree.nodes.count; i++) {
        const struct profile_node *node = history->tree.nodes.items[i];
        if (node->samples && !ARRAY_PUSH(&slice.stacks, (struct stack_count){node, node->samples}))
            slice.lost += node->samples;
    }
    history->end_ns = slice.end_ns;
    history->lost = lost;
    if (ARRAY_PUSH(&history->slices, slice))
        return NULL;
    free(slice.stacks.items);
    return error_out_of_memory();
}

/* Its samples count as lost from now on. Returns how many stacks it had. */
static size_t empty_slice(struct slice *slice)
{
    size_t count = slice->stacks.count;
    for (size_t i = 0; i < count; i++)
        slice->lost += slice->stacks.items[i].samples;
    free(slice->stacks.items);
    memset(&slice->stacks, 0, sizeof slice->stacks);
    return count;
}

static size_t count_stacks(const struct history *history)
{
    size_t count = 0;
    for (size_t i = 0; i < history->slices.count; i++)
        count += history->slices.items[i].stacks.count;
    return count;
}

static void empty_oldest_until(struct history *history, size_t most_stacks)
{
    for (size_t i = 0, count = count_stacks(history); count > most_stacks; i++)
        count -= empty_slice(&history->slices.items[i]);
}

/* By the number of a node, over the slices from `first` on. NULL without memory. */
static uint64_t *sum_slices(const struct history *history, size_t first)
{
    uint64_t *samples = calloc(history->tree.nodes.count + 1, sizeof *samples);
    for (size_t i = first; samples && i < history->slices.count; i++) {
        const struct slice *slice = &history->slices.items[i];
        for (size_t k = 0; k < slice->stacks.count; k++)
            samples[slice->stacks.items[k].node->number] += slice->stacks.items[k].samples;
    }
    return samples;
}

/* Whether the stacks that the slices name have been copied, and leave room for more. */
static bool copy_live_stacks(const struct history *history, struct profile_node **copies,
                             struct tree *kept)
{
    uint64_t *samples = sum_slices(history, 0);
    struct tree_copying copying = {.samples = samples, .copies = copies};
    tapvm_error *error =
        samples ? tree_copy(&history->tree, &copying, kept) : error_out_of_memory();
    free(samples);
    bool is_good = !error && kept->dropped == 0 && !tree_is_filling(kept);
    tapvm_error_free(error);
    if (!is_good) {
        tree_clear(kept);
        kept->dropped = 0;
    }
    return is_good;
}

/* Gives the slices a new tree, at the cost of the older ones if they do not all fit. */
static struct tree rebuilt_tree(struct history *history)
{
    struct tree kept = {0};
    struct profile_node **copies =
        calloc(history->tree.nodes.count + 1, sizeof(struct profile_node *));
    while (count_stacks(history) > 0 && !(copies && copy_live_stacks(history, copies, &kept)))
        empty_oldest_until(history, count_stacks(history) / 2);
    for (size_t i = 0; copies && i < history->slices.count; i++) {
        struct slice *slice = &history->slices.items[i];
        for (size_t k = 0; k < slice->stacks.count; k++)
            slice->stacks.items[k].node = copies[slice->stacks.items[k].node->number];
    }
    free((void *)copies);
    tree_clear_samples(&kept);
    return kept;
}

tapvm_error *history_advance(struct history *history, uint64_t needed_ns)
{
    tapvm_error *error = sampler_collect(history->sampler);
    if (!error)
        error = add_slice(history);
    if (error)
        return error;
    needed_ns = MAX(needed_ns, HISTORY_SECONDS * NS_PER_S);
    while (history->slices.items[0].end_ns + needed_ns < history->end_ns) {
        free(history->slices.items[0].stacks.items);
        ARRAY_REMOVE(&history->slices, 0);
    }
    empty_oldest_until(history, MAX_STACK_COUNTS);

    bool is_filling = tree_is_filling(&history->tree);
    struct tree kept = is_filling ? rebuilt_tree(history) : (struct tree){0};
    sampler_begin_interval(history->sampler); /* which clears a tree that is filling */
    if (is_filling)
        history->tree = kept;
    return NULL;
}

const char *stack_tag(const struct profile_node *stack, const char *key)
{
    for (; stack; stack = stack->parent) {
        const struct profile_function *function = stack->location->function;
        if (function->kind == KIND_TAG && strcmp(function->module, key) == 0)
            return function->name;
    }
    return "";
}

static bool is_wanted_by(const struct history *history, const struct history_query *query,
                         const struct profile_node *tags)
{
    return filter_matches(history->session->settings->module_filter, stack_tag(tags, TAG_MODULE)) &&
           (!query->wants || query->wants(query->context, tags));
}

/* Asks once for each set of tags. False without memory. */
static bool drop_unwanted(const struct history *history, const struct history_query *query,
                          uint64_t *samples)
{
    const struct tree *tree = &history->tree;
    bool *is_wanted = calloc(tree->nodes.count + 1, sizeof *is_wanted);
    for (size_t i = 0; is_wanted && i < tree->nodes.count; i++) {
        const struct profile_node *node = tree->nodes.items[i];
        is_wanted[node->number] = node->location->function->kind == KIND_TAG
                                      ? is_wanted_by(history, query, node)
                                      : node->parent && is_wanted[node->parent->number];
        if (!is_wanted[node->number])
            samples[node->number] = 0;
    }
    bool has_memory = is_wanted != NULL;
    free(is_wanted);
    return has_memory;
}

static bool keeps_no_tag(const void *context, const char *key)
{
    (void)context, (void)key;
    return false;
}

tapvm_error *history_view(const struct history *history, const struct history_query *query,
                          struct tree *view, struct profile_report *report)
{
    *report = (struct profile_report){
        .tree = view, .hz = history->hz, .unix_ns = unix_ns_at(history->end_ns)};
    /* A slice counts where it ended, so that views which follow each other fit together. */
    size_t first = history->slices.count;
    for (uint64_t time_ns = now_ns(); first > 0;) {
        const struct slice *slice = &history->slices.items[first - 1];
        if (slice->end_ns + query->duration_ns <= time_ns && first < history->slices.count)
            break;
        report->duration_ns = history->end_ns - slice->start_ns;
        report->lost += slice->lost;
        first--;
    }

    uint64_t *samples = sum_slices(history, first);
    struct tree_copying copying = {.samples = samples,
                                   .keeps_tag = query->keeps_tag ?: keeps_no_tag,
                                   .context = query->context};
    bool has_memory = samples && drop_unwanted(history, query, samples);
    tapvm_error *error =
        has_memory ? tree_copy(&history->tree, &copying, view) : error_out_of_memory();
    free(samples);
    if (!error)
        error = tree_prepare(view, &(struct report_filter){0}, &report->totals);
    report->lost += view->dropped;
    profile_summarise(report);
    return error;
}
