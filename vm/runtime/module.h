/* A module as loaded into an engine: the decoded module, and its functions' code. */
#ifndef VM_RUNTIME_MODULE_H
#define VM_RUNTIME_MODULE_H

#include "vm/module/module.h"
#include "vm/runtime/engine.h"
#include "vm/runtime/frame.h"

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

    /* Guarded by the engine's lock. */
    uint32_t generation;   /* counts invalidations */
    struct code *current;  /* NULL until the next call translates it */
    struct code *versions; /* all that is not yet freed */

    _Atomic(tapvm_type *) local_types; /* set once, by whoever first needs it */
};

struct tapvm_module {
    tapvm_engine *engine;
    struct wasm_module *wasm;
    tapvm_unit *unit;
    atomic_size_t references;           /* the embedder's, and one for each instance */
    const tapvm_signature **signatures; /* interned, by type index */
    struct function *functions;
};

static inline const cell *function_entry(const struct function *function)
{
    return atomic_load_explicit(&function->entry, memory_order_acquire);
}

/* False for the frame of a boundary or of a host function. */
static inline bool frame_is_guest(const struct frame *frame)
{
    return frame->function && frame->function->module;
}

/* NULL without memory. */
const tapvm_type *function_local_types(struct function *function);

#endif
