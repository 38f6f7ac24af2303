/* What is worked out about a module's functions once, by whoever first needs it. */
#include "vm/state/module.h"

#include <stdlib.h>
#include <sys/param.h>

/* See docs/limits.md. A block may be inlined, unrolled and compiled again. */
#define FEWEST_TALLIES 1024
#define TALLIES_PER_BLOCK 4
#define MOST_TALLIES (1 << 18)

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

bool module_add_tree(tapvm_module *module, struct counter_tree *tree)
{
    tree->first_tally = module->used_tallies;
    do {
        if (tree_tally_count(tree) > module_tally_count(module->wasm) - tree->first_tally)
            return false;
    } while (!atomic_compare_exchange_weak(&module->used_tallies, &tree->first_tally,
                                           tree->first_tally + tree_tally_count(tree)));
    tree->next = module->counter_trees;
    while (!atomic_compare_exchange_weak(&module->counter_trees, &tree->next, tree))
        continue;
    return true;
}
