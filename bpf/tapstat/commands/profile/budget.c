/* Prices each stack of a report, and drops the rarest until the rest fit. */
#include "bpf/tapstat/commands/profile/budget.h"

#include "probes/base/error.h"

#include <stdlib.h>

/* For a report's head, and for what a stack takes beside its frames. */
#define HEAD_BYTES 4096
#define STACK_BYTES 96

struct priced_stack {
    uint64_t *samples;
    uint64_t bytes;
};

static int most_samples_first(const void *left_stack, const void *right_stack)
{
    const struct priced_stack *left = left_stack, *right = right_stack;
    if (*left->samples != *right->samples)
        return *left->samples > *right->samples ? -1 : 1;
    return (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

/* Frees `stacks`. Returns the samples that it took away. */
static uint64_t drop_rarest(struct priced_stack *stacks, size_t count)
{
    qsort(stacks, count, sizeof *stacks, most_samples_first);
    uint64_t room_bytes = MAX_REPORT_BYTES - HEAD_BYTES, cut = 0;
    for (size_t i = 0; i < count; i++) {
        if (stacks[i].bytes + STACK_BYTES <= room_bytes) {
            room_bytes -= stacks[i].bytes + STACK_BYTES;
        } else {
            cut += *stacks[i].samples;
            *stacks[i].samples = 0;
        }
    }
    free(stacks);
    return cut;
}

tapvm_error *budget_fit_tree(struct tree *tree, location_price *price, uint64_t *cut)
{
    size_t count = tree->nodes.count;
    struct priced_stack *stacks = calloc(count + 1, sizeof *stacks);
    if (!stacks)
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        struct profile_node *node = tree->nodes.items[i];
        uint64_t outer_bytes = node->parent ? stacks[node->parent->number - 1].bytes : 0;
        stacks[i] = (struct priced_stack){&node->samples, outer_bytes + price(node->location)};
    }
    *cut = drop_rarest(stacks, count);
    if (*cut == 0)
        return NULL;
    struct path path = {.tree = tree};
    path_cut(&path);
    path_count(&path, *cut);
    return path.node ? NULL : error_out_of_memory();
}

tapvm_error *budget_fit_merged(struct merged *merged, function_price *price, uint64_t *cut)
{
    size_t count = merged->nodes.count;
    struct priced_stack *stacks = calloc(count + 1, sizeof *stacks);
    if (!stacks)
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        struct merged_node *node = merged->nodes.items[i];
        uint64_t outer_bytes = node->parent->number ? stacks[node->parent->number - 1].bytes : 0;
        stacks[i] = (struct priced_stack){&node->self, outer_bytes + price(node->function)};
    }
    *cut = drop_rarest(stacks, count);
    return NULL;
}
