/*
 * An instance: one module's run-time state. Code reaches all of it from one pointer, and finds each
 * function, global and table at a fixed offset:
 *
 *     | struct tapvm_instance | callables | a slot for each global | tables | counters | tallies |
 *
 * An imported global's slot points to the real one. An imported table's place is unused. The
 * counters and tallies are the compiled tier's, which so needs no register for them.
 */
#ifndef VM_STATE_INSTANCE_H
#define VM_STATE_INSTANCE_H

#include <tapvm/language.h>

#include "vm/state/exception_tag.h"
#include "vm/state/linear_memory.h"
#include "vm/state/module.h"
#include "vm/state/store.h"

struct table {
    void **items;
    uint32_t size;
    size_t capacity;
    struct wasm_table declared;
    struct value_type element_type;
    tapvm_store *store;
};

/* A host's handle for a global. */
struct tapvm_global {
    tapvm_store *store;
    union slot *value;
    struct value_type type;
    bool is_mutable;
};

struct tapvm_callable {
    /* What compiled code calls. Written under the engine's lock. */
    _Atomic(const uint8_t *) native;
    struct function *function;
    tapvm_instance *instance;
    const tapvm_signature *signature; /* interned */
    tapvm_callable *target;           /* itself, or the one that was imported from an instance */
};

#define TRIPPED_STACK_LIMIT UINTPTR_MAX

struct tapvm_instance {
    tapvm_store *store;
    uint8_t *memory_base;
    uint64_t *counters[TAPVM_COMPILED + 1]; /* the arrays of `tally`, by tier */
    struct memory *memory;                  /* the first, or NULL when it has none */
    struct table **tables;
    tapvm_module *module;

    /* For compiled code: see vm/llvm/emit/emit_safepoint.c. Any request trips both limits. */
    _Atomic uintptr_t stack_limit, watermark;
    int32_t native_budget;
    uint32_t entering_loop; /* the offset at which the next entry comes in, or 0 */
    struct frame *entering_frame;
    const void *const *helpers;
    const tapvm_signature **signatures; /* the module's */

    LIST_ENTRY(tapvm_instance) module_link; /* guarded by the engine's lock */
    tapvm_instance *next;                   /* in its store */
    tapvm_counters *tally;
    struct go_calls *go_calls;        /* NULL until a Go call is observed */
    bool is_not_go;                   /* found at its first observed call */
    _Atomic bool has_filled_memory;   /* with its data segments; the watcher reads it */
    struct memory **memories;         /* it holds a reference to each */
    const tapvm_exception_tag **tags; /* by index, imported or not */
    tapvm_exception_tag *own_tags;
    tapvm_global *global_handles; /* by index; zeroed until it is imported or asked for */
    bool *is_element_dropped, *is_data_dropped;
    void ***element_values; /* of each segment whose items are not plain constants; else NULL */

    tapvm_callable callables[];
};

static inline uint32_t instance_global_offset(const struct wasm_module *wasm, uint32_t index)
{
    size_t end = sizeof(tapvm_instance) + wasm->function_count * sizeof(tapvm_callable);
    return (uint32_t)((end + sizeof(union slot) - 1) / sizeof(union slot) + index) *
           (uint32_t)sizeof(union slot);
}

static inline size_t instance_table_offset(const struct wasm_module *wasm, uint32_t index)
{
    return instance_global_offset(wasm, wasm->global_count) + index * sizeof(struct table);
}

static inline size_t instance_counter_offset(const struct wasm_module *wasm, uint32_t counter)
{
    return instance_table_offset(wasm, wasm->table_count) + counter * sizeof(uint64_t);
}

static inline size_t instance_tally_offset(const struct wasm_module *wasm, uint32_t tally)
{
    return instance_counter_offset(wasm, wasm->counter_count) + tally * sizeof(uint64_t);
}

static inline size_t instance_bytes(const struct wasm_module *wasm)
{
    return TAPVM_PROBES ? instance_tally_offset(wasm, module_tally_count(wasm))
                        : instance_counter_offset(wasm, 0);
}

static inline uint64_t *instance_tallies(const tapvm_instance *instance,
                                         const struct counter_tree *tree)
{
    return (uint64_t *)((char *)instance +
                        instance_tally_offset(instance->module->wasm, tree->first_tally));
}

/* The global's own slot in this instance. */
static inline union slot *instance_global_slot(const tapvm_instance *instance, uint32_t index)
{
    return (union slot *)((char *)instance + instance_global_offset(instance->module->wasm, index));
}

/* Where its value is, imported or not. */
static inline union slot *instance_global(const tapvm_instance *instance, uint32_t index)
{
    union slot *slot = instance_global_slot(instance, index);
    return index < instance->module->wasm->imported[WASM_GLOBAL] ? slot->ref : slot;
}

/* The one that the host reads and writes for it. NULL when it has none. */
static inline struct memory *instance_main_memory(const tapvm_instance *instance)
{
    return instance->memories[instance->module->wasm->main_memory];
}

/* Of all its memories that exist so far; in a component, of those of the whole store. */
uint64_t instance_memory_bytes(const tapvm_instance *instance);

/* Whether this is the instance whose reports include that memory. The first to ask becomes it. */
bool instance_reports_memory(const tapvm_instance *instance, uint32_t index);

/* Of any constant but a WASM_EXPRESSION. */
union slot instance_evaluate(const tapvm_instance *instance, const struct wasm_constant *constant);

void *instance_element(const tapvm_instance *instance, uint32_t segment, uint32_t item);

/* Compiled code stops at this offset: see chains_settle. */
void instance_settle_chain(const tapvm_instance *instance, struct function *function,
                           uint32_t offset);

#endif
