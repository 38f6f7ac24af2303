/* What a function works out about itself once, for whoever first needs it. */
#include "vm/state/module.h"

#include <stdlib.h>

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
