/*
 * Every call runs its function's first block. So a look at the few counters that stand for that
 * block tells whether the others need be read, and a function that did not run costs the same
 * whatever its size.
 */
#include "probes/core/block_weights.h"

#include <stdlib.h>

#include "probes/core/instrumenter.h"
#include "probes/core/listing.h"

/* One allocation, which never changes and belongs to the function. */
struct block_weights {
    const struct listing *listing;
    uint32_t witness_count;
    uint32_t *witnesses; /* the blocks whose compiled counters stand for the first block too */
    uint32_t compiled[]; /* by block: its instructions, and those along its links */
};

static struct block_weights *weigh(const struct listing *listing, const uint32_t *links)
{
    uint32_t count = listing->block_count;
    struct block_weights *weights = malloc(sizeof *weights + 2 * sizeof(uint32_t) * count);
    if (!weights)
        return NULL;
    *weights = (struct block_weights){.listing = listing, .witnesses = weights->compiled + count};
    /* At first that array holds the start of each block's chain. */
    uint32_t *heads = weights->witnesses;
    for (uint32_t block = 0; block < count; block++) {
        bool is_linked = links && links[block] != block;
        weights->compiled[block] = listing->block_starts[block + 1] - listing->block_starts[block] +
                                   (is_linked ? weights->compiled[links[block]] : 0);
        heads[block] = is_linked ? heads[links[block]] : block;
    }
    for (uint32_t block = 0; block < count; block++)
        if (heads[block] == 0)
            weights->witnesses[weights->witness_count++] = block;
    return weights;
}

static const struct block_weights *weights_of(tapvm_function *function)
{
    struct block_weights *known = function->weights;
    if (known)
        return known;
    const struct listing *listing;
    tapvm_error_free(listing_of(function, &listing));
    const tapvm_runtime *runtime = &function->unit->instrumenter->runtime;
    const uint32_t *links = runtime->compiled_links
                                ? runtime->compiled_links(function->unit->data, function->index)
                                : NULL;
    if (!listing || (runtime->compiled_links && !links))
        return NULL;
    struct block_weights *made = weigh(listing, links);
    if (atomic_compare_exchange_strong(&function->weights, &known, made))
        return made;
    free(made);
    return known;
}

static bool has_run(const struct block_weights *weights, const uint64_t *interpreted,
                    const uint64_t *compiled)
{
    uint32_t first = weights->listing->first_counter;
    for (uint32_t i = 0; i < weights->witness_count; i++)
        if (compiled[first + weights->witnesses[i]])
            return true;
    return weights->witness_count > 0 && interpreted[first];
}

bool block_weights_rule_out(tapvm_function *function, const uint64_t *interpreted,
                            const uint64_t *compiled)
{
    const struct block_weights *weights = weights_of(function);
    return weights && !has_run(weights, interpreted, compiled);
}

bool block_weights_add(tapvm_function *function, const uint64_t *interpreted,
                       const uint64_t *compiled, uint64_t *instructions)
{
    const struct block_weights *weights = weights_of(function);
    if (!weights || !has_run(weights, interpreted, compiled))
        return weights;
    const struct listing *listing = weights->listing;
    const uint32_t *starts = listing->block_starts;
    interpreted += listing->first_counter;
    compiled += listing->first_counter;
    uint64_t sum = 0;
    for (uint32_t block = 0; block < listing->block_count; block++)
        if (compiled[block] | interpreted[block])
            sum += compiled[block] * weights->compiled[block] +
                   interpreted[block] * (starts[block + 1] - starts[block]);
    *instructions += sum;
    return true;
}
