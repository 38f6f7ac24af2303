/*
 * Every call runs its function's first block. So a look at the few counters that stand for that
 * block tells whether the others need be read, and a function that did not run costs the same
 * whatever its size.
 */
#include "probes/core/block_weights.h"

#include <stdlib.h>

#include "probes/core/instrumenter.h"
#include "probes/core/listing.h"

/* Functions whose cache misses overlap. */
#define BATCH_SIZE 64

/* One allocation, which never changes and belongs to the function. */
struct block_weights {
    const struct listing *listing;
    uint32_t first_counter, block_count; /* the listing's, a cache miss nearer */
    uint32_t witness_count;
    /*
     * First the witnesses, the blocks whose compiled counters stand for the first block too. Then
     * for each block its instructions, and those along its links.
     */
    uint32_t items[];
};

static struct block_weights *weigh(const struct listing *listing, const uint32_t *links)
{
    uint32_t count = listing->block_count;
    struct block_weights *weights = malloc(sizeof *weights + 2 * sizeof(uint32_t) * count);
    if (!weights)
        return NULL;
    *weights = (struct block_weights){
        .listing = listing, .first_counter = listing->first_counter, .block_count = count};
    /* At first the witnesses' room holds the start of each block's chain. */
    uint32_t *heads = weights->items;
    for (uint32_t block = 0; block < count; block++)
        heads[block] = links && links[block] != block ? heads[links[block]] : block;
    for (uint32_t block = 0; block < count; block++)
        if (heads[block] == 0)
            weights->items[weights->witness_count++] = block;
    uint32_t *compiled = weights->items + weights->witness_count;
    for (uint32_t block = 0; block < count; block++)
        compiled[block] = listing->block_starts[block + 1] - listing->block_starts[block] +
                          (links && links[block] != block ? compiled[links[block]] : 0);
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
    uint32_t first = weights->first_counter;
    for (uint32_t i = 0; i < weights->witness_count; i++)
        if (compiled[first + weights->items[i]])
            return true;
    return weights->witness_count > 0 && interpreted[first];
}

bool block_weights_rule_out(tapvm_function *function, const uint64_t *interpreted,
                            const uint64_t *compiled)
{
    const struct block_weights *weights = weights_of(function);
    return weights && !has_run(weights, interpreted, compiled);
}

static uint64_t instructions_of(const struct block_weights *weights, const uint64_t *interpreted,
                                const uint64_t *compiled)
{
    const uint32_t *compiled_weights = weights->items + weights->witness_count;
    interpreted += weights->first_counter;
    compiled += weights->first_counter;
    uint64_t sum = 0, any_interpreted = 0;
    for (uint32_t block = 0; block < weights->block_count; block++) {
        sum += compiled[block] * compiled_weights[block];
        any_interpreted |= interpreted[block];
    }
    for (uint32_t block = 0; any_interpreted && block < weights->block_count; block++) {
        const uint32_t *starts = weights->listing->block_starts;
        sum += interpreted[block] * (starts[block + 1] - starts[block]);
    }
    return sum;
}

/* After a guest has run, little of this is in the cache, so each step is taken for all at once. */
static bool add_batch(tapvm_function **functions, size_t count, const uint64_t *interpreted,
                      const uint64_t *compiled, uint64_t *instructions)
{
    const struct block_weights *weights[BATCH_SIZE];
    for (size_t i = 0; i < count; i++) {
        weights[i] = weights_of(functions[i]);
        if (!weights[i])
            return false;
        __builtin_prefetch(weights[i]);
    }
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(compiled + weights[i]->first_counter);
        __builtin_prefetch(interpreted + weights[i]->first_counter);
        __builtin_prefetch((const char *)weights[i] + 64);
    }
    for (size_t i = 0; i < count; i++)
        if (has_run(weights[i], interpreted, compiled))
            *instructions += instructions_of(weights[i], interpreted, compiled);
    return true;
}

bool block_weights_add(tapvm_unit *unit, const uint64_t *interpreted, const uint64_t *compiled,
                       uint64_t *instructions)
{
    tapvm_function *batch[BATCH_SIZE];
    size_t count = 0;
    for (size_t word = 0; word < BITSET_WORDS(unit->function_count); word++) {
        for (uint64_t bits = unit->counted_functions[word]; bits; bits &= bits - 1) {
            batch[count] = &unit->functions[word * 64 + __builtin_ctzll(bits)];
            __builtin_prefetch(&batch[count]->weights);
            count = (count + 1) % BATCH_SIZE;
            if (!count && !add_batch(batch, BATCH_SIZE, interpreted, compiled, instructions))
                return false;
        }
    }
    return add_batch(batch, count, interpreted, compiled, instructions);
}
