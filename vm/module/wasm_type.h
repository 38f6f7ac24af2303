/*
 * Types as a module writes them, which validation and linking need. Code that only moves values
 * uses their erased form, tapvm_type, in which a reference has the top type of its hierarchy.
 * https://webassembly.github.io/spec/core/syntax/types.html
 */
#ifndef VM_MODULE_WASM_TYPE_H
#define VM_MODULE_WASM_TYPE_H

#include <tapvm/tapvm.h>

/*
 * A value type. Every tapvm_type is one as it stands, so TAPVM_ANYREF is `(ref null any)`.
 *
 *     | 31 … 9: type index | 8: defined | 7 … 5: heap type | 4: not null | 3 … 0: tapvm_type |
 *
 * A reference to a defined type also has the heap type just above it: struct, array, or the top.
 */
typedef uint32_t wasm_type;

#define WASM_ERASED_MASK 0xfU
#define WASM_NON_NULL (1U << 4)
#define WASM_HEAP_MASK (7U << 5)
#define WASM_DEFINED (1U << 8)
#define WASM_INDEX_SHIFT 9

enum wasm_heap_type {
    WASM_HEAP_TOP = 0 << 5, /* func, extern, any or exn */
    WASM_HEAP_EQ = 1 << 5,
    WASM_HEAP_I31 = 2 << 5,
    WASM_HEAP_STRUCT = 3 << 5,
    WASM_HEAP_ARRAY = 4 << 5,
    WASM_HEAP_BOTTOM = 5 << 5, /* nofunc, noextern, none or noexn */
};

#define WASM_EQREF (TAPVM_ANYREF | WASM_HEAP_EQ)
#define WASM_I31REF (TAPVM_ANYREF | WASM_HEAP_I31)
#define WASM_STRUCTREF (TAPVM_ANYREF | WASM_HEAP_STRUCT)
#define WASM_ARRAYREF (TAPVM_ANYREF | WASM_HEAP_ARRAY)

static inline tapvm_type wasm_erase(wasm_type type)
{
    return (tapvm_type)(type & WASM_ERASED_MASK);
}

static inline bool type_is_reference(wasm_type type)
{
    return wasm_erase(type) >= TAPVM_FUNCREF;
}

static inline enum wasm_heap_type wasm_heap_of(wasm_type type)
{
    return (enum wasm_heap_type)(type & WASM_HEAP_MASK);
}

static inline uint32_t wasm_index_of(wasm_type type)
{
    return type >> WASM_INDEX_SHIFT;
}

static inline wasm_type wasm_without_index(wasm_type type)
{
    return type & ((1U << WASM_INDEX_SHIFT) - 1);
}

/* Subtyping, but for the relation between two defined types, which the caller must still test. */
bool wasm_shape_matches(wasm_type sub, wasm_type super);

struct wasm_signature {
    const wasm_type *parameters, *results;
    uint32_t parameter_count, result_count;
};

enum wasm_form {
    WASM_FUNCTION_FORM,
    WASM_STRUCT_FORM,
    WASM_ARRAY_FORM,
};

struct wasm_field {
    uint32_t offset; /* from the struct's first field; a subtype's fields lie where these do */
    uint8_t bytes;   /* 1 and 2 are the packed types, whose values are i32 */
    bool is_mutable;
};

static inline bool field_is_packed(const struct wasm_field *field)
{
    return field->bytes < sizeof(uint32_t);
}

#define WASM_NO_SUPERTYPE UINT32_MAX

/* An entry of the type section. A struct's fields, and an array's one, are its parameters. */
struct wasm_defined_type {
    tapvm_signature signature;
    struct wasm_signature exact;
    const struct wasm_field *fields; /* NULL for a function */
    uint32_t field_bytes;
    uint32_t supertype;
    uint32_t group_first, group_size; /* its recursion group */
    uint32_t offset;                  /* in the file */
    /* Equivalent types have one rank, and subtypes have the ranks that follow it. */
    uint32_t rank, rank_count;
    wasm_type references[2]; /* to it: nullable, and not */
    uint8_t form;            /* enum wasm_form */
    uint8_t depth;           /* how many supertypes it has */
    bool is_final;
    bool is_defaultable; /* no field is a reference that cannot be null */
};

struct wasm_module;

/* In constant time. https://webassembly.github.io/spec/core/valid/matching.html */
bool wasm_matches(const struct wasm_module *module, wasm_type sub, wasm_type super);

/*
 * Words that are the same for two recursion groups exactly when those are equivalent. `ids` has a
 * number for each type before the group, which equivalent types share. The caller frees the words.
 * NULL without memory.
 */
uint32_t *wasm_group_key(const struct wasm_defined_type *types, uint32_t first, const uint32_t *ids,
                         size_t *key_bytes);

/* The abstract reference type, nullable, or the number type that has this code. False for none. */
bool wasm_type_of_code(uint8_t code, wasm_type *type);
/* The code of a type that has no index. That of a reference stands for its heap type too. */
uint8_t wasm_type_code(wasm_type type);

/* As the text format writes them: "i32", "eqref", "(ref 3)"; and "eq", "3". */
struct type_text {
    char text[24];
};
struct type_text wasm_type_text(wasm_type type);
struct type_text wasm_heap_text(wasm_type type);

#endif
