/*
 * An engine keeps one copy of each function, struct and array type, whichever modules define it, so
 * that equivalent types are equal pointers. They never change, and live as long as the engine.
 */
#ifndef VM_STATE_DEFINED_TYPE_H
#define VM_STATE_DEFINED_TYPE_H

#include "vm/module/wasm_module.h"

/* A value type that means the same in every module. */
struct value_type {
    wasm_type shape;                    /* with no index */
    const struct defined_type *defined; /* NULL unless the shape says so */
};

/* `supertypes` has at least this many entries, so a cast to a shallow type tests no depth. */
#define SUPERTYPES_ALWAYS_THERE 6

struct defined_type {
    tapvm_signature signature;      /* first, so that an interned signature is its type */
    const struct value_type *parts; /* the parameters, or the fields, and then the results */
    const struct wasm_field *fields;
    /* Of the fields that can point into the heap: first those that are no externrefs. */
    const uint32_t *reference_offsets;
    uint32_t reference_count, extern_count;
    uint32_t field_bytes;
    uint32_t id; /* dense in its engine */
    uint32_t depth;
    uint8_t form;                            /* enum wasm_form, or see heap_object.h */
    const struct defined_type *supertypes[]; /* by depth, then itself, then NULL */
};

static inline const struct defined_type *defined_type_of(const tapvm_signature *interned)
{
    return (const struct defined_type *)interned;
}

static inline bool defined_type_matches(const struct defined_type *sub,
                                        const struct defined_type *super)
{
    return sub->depth >= super->depth && sub->supertypes[super->depth] == super;
}

static inline bool signature_matches(const tapvm_signature *sub, const tapvm_signature *super)
{
    return __builtin_expect(sub == super, true) ||
           defined_type_matches(defined_type_of(sub), defined_type_of(super));
}

/* `interned` are the types of the module that wrote it. It may be NULL for an abstract type. */
static inline struct value_type value_type_in(const tapvm_signature *const *interned,
                                              wasm_type type)
{
    return (struct value_type){
        .shape = wasm_without_index(type),
        .defined = type & WASM_DEFINED ? defined_type_of(interned[wasm_index_of(type)]) : NULL};
}

static inline bool value_type_equals(struct value_type first, struct value_type second)
{
    return first.shape == second.shape && first.defined == second.defined;
}

bool value_type_matches(struct value_type sub, struct value_type super);

/* Writes the engine's copy of each type to `interned`. False without memory. */
bool defined_types_intern(tapvm_engine *engine, const struct wasm_defined_type *types,
                          uint32_t count, const tapvm_signature **interned);
void defined_types_free(tapvm_engine *engine);

#endif
