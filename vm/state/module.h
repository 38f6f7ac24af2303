/* A module as loaded into an engine: the decoded module, and its functions' code. */
#ifndef VM_STATE_MODULE_H
#define VM_STATE_MODULE_H

#include "vm/flow/chains.h"
#include "vm/flow/spanning_tree.h"
#include "vm/module/wasm_module.h"
#include "vm/state/defined_type.h"
#include "vm/state/engine.h"
#include "vm/state/frame.h"
#include "vm/state/native_state.h"
#include "vm/symbols/go/go_runtime.h"

#include <tapvm/runtime.h>

/* Shared by every instance of its module. A host function has one too, with no module. */
struct function {
    /* What a call runs. Written under the engine's lock with release; read by any caller. */
    _Atomic(const cell *) entry;
    size_t frame_bytes; /* the same for every version */
    uint64_t id;
    const tapvm_signature *signature; /* interned */
    tapvm_module *module;
    tapvm_function *observed; /* the framework's record of it */
    uint32_t index;

    /* For vm/runtime/go_calls.c. Written under the instrumenter's lock. */
    _Atomic uint8_t own_needs; /* what the VM needs of its code, beside the framework */
    bool is_followed;          /* it is among its module's followed_functions */

    /* Guarded by the engine's lock. */
    _Atomic uint32_t generation; /* counts invalidations; may be read without it */
    struct code *current;        /* NULL until the next call translates it */
    struct code *versions;       /* all that is not yet freed */

    _Atomic(tapvm_type *) local_types;   /* set once, by whoever first needs it */
    _Atomic(struct handlers *) handlers; /* likewise */
    struct native_state native;
};

struct tapvm_module {
    tapvm_engine *engine;
    struct wasm_module *wasm;
    tapvm_unit *unit;
    atomic_size_t references;           /* the embedder's, and one for each instance */
    const tapvm_signature **signatures; /* interned, by type index */
    struct function *functions;
    struct precompiled *precompiled;           /* NULL unless it runs from stored code */
    struct memory_template *memory_template;   /* may be set before its first instance; owned */
    struct memory_template *instance_template; /* likewise; a blank one */

    /* See vm/code/derived_counts.c. Any thread may add to them, with module_add_tree. */
    _Atomic(struct counter_tree *) counter_trees;
    _Atomic uint32_t used_tallies;

    /* Guarded by the engine's lock. */
    LIST_HEAD(, tapvm_instance) instances;
    uint64_t native_bytes;
    struct go_runtime go_runtime; /* found at first use, and then never changed */

    /* Go functions whose calls are observed. Written under the instrumenter's lock. */
    _Atomic uint32_t followed_functions;

    bool is_unloading; /* guarded by the compiler's queue */
};

static inline const cell *function_entry(const struct function *function)
{
    return atomic_load_explicit(&function->entry, memory_order_acquire);
}

static inline unsigned function_needs(const struct function *function)
{
    return TAPVM_PROBES ? tapvm_function_all_needs(function->observed) | function->own_needs : 0;
}

static inline uint64_t function_heat(const struct function *function)
{
    return atomic_load_explicit(&function->native.heat, memory_order_relaxed);
}

static inline bool function_may_be_optimised(const struct function *function)
{
    return !function->module->engine->lacks_optimiser && !function->native.has_failed_to_optimise;
}

static inline uint32_t function_local_count(const struct function *function)
{
    return function->module->wasm->functions[function->index].local_count;
}

static inline uint32_t function_body_bytes(const struct function *function)
{
    const struct wasm_function *body = &function->module->wasm->functions[function->index];
    return body->end_offset - body->body_offset;
}

static inline const struct defined_type *module_type(const tapvm_module *module, uint32_t index)
{
    return defined_type_of(module->signatures[index]);
}

static inline struct value_type module_value_type(const tapvm_module *module, wasm_type type)
{
    return value_type_in(module->signatures, type);
}

/* False for the frame of a boundary, a gate or a host function. */
static inline bool frame_is_guest(const struct frame *frame)
{
    return frame->function && frame->function->module;
}

/* How many each instance has room for. */
uint32_t module_tally_count(const struct wasm_module *wasm);
/* Gives the tree its tallies, and takes it over. False if too few are left. */
bool module_add_tree(tapvm_module *module, struct counter_tree *tree);

/* From any thread. These belong to the function, and are NULL without memory. */
const tapvm_type *function_local_types(struct function *function);
const struct chains *function_chains(struct function *function);
const struct handlers *function_handlers(struct function *function);

#endif
