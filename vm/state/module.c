/* What is worked out about a module's functions once, by whoever first needs it. */
#include "vm/state/module.h"

#include <stdlib.h>
#include <sys/param.h>

#include "vm/state/instance.h"

/* See docs/limits.md. A block may be inlined, unrolled and compiled again. */
#define FEWEST_TALLIES 2048
#define TALLIES_PER_BLOCK 4
#define MOST_TALLIES (1 << 19)

#define ALIASING_BYTES 4096

const tapvm_type *function_local_types(struct function *function)
{
    tapvm_type *known = atomic_load(&function->local_types);
    if (known)
        return known;
    const struct wasm_module *wasm = function->module->wasm;
    tapvm_type *types = malloc((wasm->functions[function->index].local_count + 1) * sizeof(*types));
    if (!types)
        return NULL;
    wasm_local_types(wasm, function->index, types);
    if (atomic_compare_exchange_strong(&function->local_types, &known, types))
        return types;
    free(types);
    return known;
}

const struct chains *function_chains(struct function *function)
{
    struct chains *known = atomic_load(&function->native.chains);
    if (known)
        return known;
    struct chains *chains = chains_find(function->module->wasm, function->index);
    if (atomic_compare_exchange_strong(&function->native.chains, &known, chains))
        return chains;
    free(chains);
    return known;
}

const struct handlers *function_handlers(struct function *function)
{
    struct handlers *known = atomic_load(&function->handlers);
    if (known)
        return known;
    struct handlers *handlers = flow_find_handlers(function->module->wasm, function->index);
    if (atomic_compare_exchange_strong(&function->handlers, &known, handlers))
        return handlers;
    handlers_free(handlers);
    return known;
}

uint32_t module_tally_count(const struct wasm_module *wasm)
{
    return (uint32_t)MIN(FEWEST_TALLIES + (uint64_t)TALLIES_PER_BLOCK * wasm->counter_count,
                         MOST_TALLIES);
}

/*
 * A CPU may hold up a load behind a store whose address agrees in its low 12 bits. One hot counter
 * that so aliased the watermark made a JSON parser 1.7 times slower. So chords that can fit between
 * two such places are moved up to do so.
 */
static uint32_t first_clear_of_polls(const struct wasm_module *wasm, uint32_t first,
                                     uint32_t chord_count)
{
    size_t polled_end = offsetof(tapvm_instance, watermark) + sizeof(uintptr_t);
    size_t room = ALIASING_BYTES - (polled_end - offsetof(tapvm_instance, stack_limit));
    size_t gap = (instance_tally_offset(wasm, first) - polled_end) % ALIASING_BYTES;
    size_t bytes = chord_count * sizeof(uint64_t);
    if (bytes > room || gap + bytes <= room)
        return first;
    return first + (uint32_t)((ALIASING_BYTES - gap) / sizeof(uint64_t));
}

bool module_add_tree(tapvm_module *module, struct counter_tree *tree)
{
    uint32_t used = module->used_tallies, end;
    do {
        tree->first_tally = first_clear_of_polls(module->wasm, used, tree->chord_count);
        end = tree->first_tally + tree_tally_count(tree);
        if (end > module_tally_count(module->wasm))
            return false;
    } while (!atomic_compare_exchange_weak(&module->used_tallies, &used, end));
    tree->next = module->counter_trees;
    while (!atomic_compare_exchange_weak(&module->counter_trees, &tree->next, tree))
        continue;
    return true;
}
