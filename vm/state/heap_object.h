/*
 * How references and the objects of the heap are laid out, which every tier relies on inline.
 *
 * A reference is 64 bits, and null is 0. Otherwise:
 *
 *     funcref     points to a tapvm_callable
 *     anyref      is an i31, as (value << 1 | 1) in the low 32 bits, or points to an object
 *     externref   is whatever the host chose, or points to an object
 *     exnref      points to an exception
 *
 * A host may choose any bits, so its reference is boxed to become an anyref, and an i31 is boxed to
 * become an externref. Converting back takes the box off.
 *
 * An object starts with its type, never moves, and needs no barrier when it is read or written.
 * To allocate a struct inline, take `heap_cell_bytes(class)` bytes from `heap.runs[class]`, and
 * write the type and every field before the next call: see heap_state.h.
 */
#ifndef VM_STATE_HEAP_OBJECT_H
#define VM_STATE_HEAP_OBJECT_H

#include "vm/state/instance.h"

/* The forms of the VM's own types, which follow those that modules define. */
enum {
    HOST_BOX_FORM = WASM_ARRAY_FORM + 1,
    I31_BOX_FORM,
    EXCEPTION_FORM,
};

struct object {
    const struct defined_type *type;
    char fields[]; /* each at its wasm_field's offset, and aligned to at most 8 */
};

struct array {
    const struct defined_type *type;
    uint32_t length;
    _Alignas(uint64_t) char elements[];
};

struct box {
    const struct defined_type *type;
    uint64_t bits;
};

struct exception {
    const struct defined_type *type;
    const tapvm_signature *signature; /* its parameters are the types of `values` */
    const void *tag;
    union slot values[];
};

#define I31_TAG 1U

static inline uint64_t i31_from(uint32_t value)
{
    return value << 1 | I31_TAG;
}

static inline size_t struct_bytes(const struct defined_type *type)
{
    return sizeof(struct object) + type->field_bytes;
}

static inline char *array_element(struct array *array, uint32_t index)
{
    return array->elements + (size_t)index * array->type->fields->bytes;
}

/* Constant sizes, so that none of these is a call. */
static inline void field_write(void *to, const union slot *value, unsigned bytes)
{
    if (bytes == sizeof(uint64_t))
        memcpy(to, value, sizeof(uint64_t));
    else if (bytes == sizeof(uint32_t))
        memcpy(to, value, sizeof(uint32_t));
    else if (bytes == sizeof(uint8_t))
        memcpy(to, value, sizeof(uint8_t));
    else if (bytes == sizeof(uint16_t))
        memcpy(to, value, sizeof(uint16_t));
    else
        memcpy(to, value, sizeof(*value));
}

/* For a reference that is known to be of the type's hierarchy. */
static inline __attribute__((always_inline)) bool reference_matches(union slot reference,
                                                                    struct value_type type)
{
    if (!reference.bits)
        return !(type.shape & WASM_NON_NULL);
    enum wasm_heap_type heap = wasm_heap_of(type.shape);
    if (heap == WASM_HEAP_TOP)
        return !type.defined ||
               signature_matches(((const tapvm_callable *)reference.ref)->signature,
                                 &type.defined->signature);
    if (heap == WASM_HEAP_BOTTOM)
        return false;
    if (reference.bits & I31_TAG)
        return heap == WASM_HEAP_I31 || heap == WASM_HEAP_EQ;
    const struct defined_type *found = ((const struct object *)reference.ref)->type;
    if (type.defined)
        return defined_type_matches(found, type.defined);
    if (heap == WASM_HEAP_EQ)
        return found->form != HOST_BOX_FORM;
    return heap != WASM_HEAP_I31 &&
           found->form == (heap == WASM_HEAP_STRUCT ? WASM_STRUCT_FORM : WASM_ARRAY_FORM);
}

#endif
