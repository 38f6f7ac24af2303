/*
 * A decoded and validated WebAssembly module. It owns its bytes and all that points into them, and
 * never changes, so any thread may read it. Names and source lines are read on first use, safely.
 */
#ifndef VM_MODULE_WASM_MODULE_H
#define VM_MODULE_WASM_MODULE_H

#include <string.h>
#include <tapvm/tapvm.h>

#include "vm/module/opcode.h"
#include "vm/module/wasm_type.h"

#define WASM_PAGE_BYTES 65536
#define WASM_MAX_PAGES 65536
#define WASM_MAX_PAGES_64 (UINT64_C(1) << 48)
#define MEMORY64_MAX_BYTES (UINT64_C(1) << 36) /* that it can really have */
#define WASM_MAX_MEMORIES 100
#define WASM_MAX_ARITY 1000   /* parameters, and results, of one type */
#define WASM_MAX_LOCALS 50000 /* parameters included */
#define WASM_MAX_MODULE_BYTES (1U << 30)
#define WASM_MAX_BODY_BYTES (8U << 20)
#define WASM_MAX_ITEMS 1000000               /* of each kind: types, functions, exports … */
#define WASM_MAX_MODULE_ELEMENTS 10000000U   /* in all element segments together */
#define WASM_MAX_MODULE_LOCALS 100000000U    /* in all functions together */
#define WASM_MAX_MODULE_TYPE_PARTS 10000000U /* fields, parameters, results and supertypes */
#define WASM_MAX_FIELDS 10000                /* of a struct, and operands of array.new_fixed */
#define WASM_MAX_SUBTYPE_DEPTH 63
#define WASM_MAX_NESTING 1000000 /* of blocks */
#define WASM_MAX_HEIGHT 50000    /* of a function's operand stack */

struct wasm_bytes {
    const uint8_t *data;
    uint32_t size;
};

/* An order for sorting and searching: the shorter comes first. */
static inline int wasm_bytes_compare(struct wasm_bytes a, struct wasm_bytes b)
{
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return a.size ? memcmp(a.data, b.data, a.size) : 0;
}

/* In the binary format's order. */
enum wasm_extern_kind {
    WASM_FUNCTION,
    WASM_TABLE,
    WASM_MEMORY,
    WASM_GLOBAL,
    WASM_TAG,
};

struct wasm_limits {
    uint64_t min, max; /* in pages or elements */
    bool has_max;
    bool is_64_bit; /* its addresses are i64 */
    bool is_shared; /* between threads; only a memory can be */
};

/* Why they are not valid for a memory or a table; or NULL. */
const char *wasm_limits_problem(struct wasm_limits limits, enum wasm_extern_kind kind);

static inline tapvm_type wasm_address_type(struct wasm_limits limits)
{
    return limits.is_64_bit ? TAPVM_I64 : TAPVM_I32;
}

/* In place of a constant's opcode. Its `bits` are then its offset, and the height of its stack. */
#define WASM_EXPRESSION OP_BLOCK

/* A constant expression. Most are one plain instruction. */
struct wasm_constant {
    enum opcode opcode; /* a const, OP_REF_NULL, OP_REF_FUNC, OP_GLOBAL_GET or WASM_EXPRESSION */
    uint64_t bits[2];   /* the value, zero-extended, or in [0] the index */
};

#define WASM_SEVERAL_MEMORIES UINT32_MAX

struct wasm_function {
    uint32_t type; /* index into types */
    /* The rest is 0 for an import. Offsets are from the start of the file. */
    uint32_t body_offset; /* of the local declarations */
    uint32_t code_offset; /* of the first instruction */
    uint32_t end_offset;  /* just past the final `end` */
    uint32_t local_count; /* parameters included */
    uint32_t max_height;  /* of the operand stack */
    /* Its blocks' counters. It reserves one for each instruction that could end a block. */
    uint32_t first_counter;
    bool has_try, has_tail_call;
    /* What its pointers point into: the one memory that its code names, or else the main one. */
    uint32_t memory; /* may be WASM_SEVERAL_MEMORIES */
};

/* In a table, a global and an element segment, `type` is the erased form of `exact`. */
struct wasm_table {
    tapvm_type type;
    wasm_type exact;
    struct wasm_limits limits;
    struct wasm_constant initial; /* unless imported */
};

struct wasm_global {
    tapvm_type type;
    wasm_type exact;
    bool is_mutable;
    struct wasm_constant initial; /* unless imported */
};

struct wasm_import {
    struct wasm_bytes module, name;
    enum wasm_extern_kind kind;
    uint32_t index; /* among its kind, where its type is */
};

struct wasm_export {
    struct wasm_bytes name;
    enum wasm_extern_kind kind;
    uint32_t index;
};

enum wasm_segment_mode {
    WASM_ACTIVE,
    WASM_PASSIVE,
    WASM_DECLARED,
};

struct wasm_element {
    enum wasm_segment_mode mode;
    tapvm_type type;
    wasm_type exact;
    uint32_t table;
    struct wasm_constant offset;
    struct wasm_constant *items;
    uint32_t item_count;
    bool has_expressions; /* some item is a WASM_EXPRESSION */
};

struct wasm_data {
    enum wasm_segment_mode mode;
    uint32_t memory;
    struct wasm_constant offset;
    struct wasm_bytes bytes;
};

#define WASM_MAX_LINKS 4

/* The files with a module's symbols, by its own word or the user's. Set before it is shared. */
struct wasm_links {
    char *paths[WASM_MAX_LINKS]; /* printable; absolute where that can be known */
    size_t count;
    char *directory;                       /* the module's own, with a slash at its end; or NULL */
    tapvm_error *warnings[WASM_MAX_LINKS]; /* for the program that tried them; any may be NULL */
    bool are_read;
};

/* Each index space has its imports first. */
struct wasm_module {
    struct wasm_bytes bytes;
    struct wasm_defined_type *types;
    struct wasm_import *imports;
    struct wasm_function *functions;
    struct wasm_table *tables;
    struct wasm_limits *memories;
    struct wasm_global *globals;
    uint32_t *tags; /* indices into types */
    struct wasm_export *exports;
    struct wasm_element *elements;
    struct wasm_data *datas;
    uint32_t type_count, import_count, function_count, table_count, global_count;
    uint32_t tag_count, export_count, element_count, data_count;
    uint32_t imported[WASM_TAG + 1]; /* how many of each kind */
    uint32_t counter_count;
    uint32_t memory_count;
    uint32_t main_memory; /* the one that is exported as "memory", or else 0 */
    bool has_start;
    uint32_t start;
    struct wasm_links links;

    /* The rest is private to vm/module. */
    tapvm_type *type_pool; /* these three are what `types` point into */
    wasm_type *exact_pool;
    struct wasm_field *field_pool;
    const struct wasm_export **sorted_exports;
    uint32_t code_section; /* offset of that section's contents, from which DWARF counts */
    struct symbols *symbols;
};

/* In logarithmic time. NULL when there is none. */
const struct wasm_export *wasm_find_export(const struct wasm_module *module, const void *name,
                                           size_t name_size);

/* Both write the types of the function's local_count locals. */
void wasm_local_types(const struct wasm_module *module, uint32_t function, tapvm_type *types);
void wasm_exact_local_types(const struct wasm_module *module, uint32_t function, wasm_type *types);

/* The type of the source program's pointers. */
static inline tapvm_type wasm_pointer_type(const struct wasm_module *module)
{
    return module->memory_count ? wasm_address_type(module->memories[module->main_memory])
                                : TAPVM_I32;
}

static inline const tapvm_signature *wasm_function_signature(const struct wasm_module *module,
                                                             uint32_t function)
{
    return &module->types[module->functions[function].type].signature;
}

/* The type of a `ref.func` of it. */
static inline wasm_type wasm_function_reference(const struct wasm_module *module, uint32_t function)
{
    return module->types[module->functions[function].type].references[1];
}

static inline const tapvm_signature *wasm_tag_signature(const struct wasm_module *module,
                                                        uint32_t tag)
{
    return &module->types[module->tags[tag]].signature;
}

#endif
