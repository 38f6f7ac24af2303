/* DWARF's types, read afresh at each question: DWARF 5, chapter 5. */
#ifndef VM_SYMBOLS_VARIABLES_DEBUG_TYPES_H
#define VM_SYMBOLS_VARIABLES_DEBUG_TYPES_H

#include "vm/symbols/debug_walk.h"
#include "vm/symbols/variables/variables.h"

#define MAX_TYPE_DEPTH 32

enum type_kind {
    TYPE_UNKNOWN, /* also void, functions, and structures that are only declared */
    TYPE_INTEGER,
    TYPE_FLOAT,
    TYPE_POINTER,
    TYPE_REFERENCE, /* C++'s */
    TYPE_ARRAY,
    TYPE_STRUCTURE, /* also classes, unions and Rust's enums with data */
};

/* What is behind typedefs and qualifiers. */
struct type {
    enum type_kind kind;
    Dwarf_Die entry;
    const char *name; /* printable; "" if it has none */
    uint32_t bytes;
    bool is_signed;
    uint32_t count;            /* of an array's elements; 0 if unknown */
    struct source_type target; /* what it points to, or its element */
};

struct member {
    const char *name; /* NULL for a base class, and for an anonymous structure or union */
    struct source_type type;
    uint32_t offset;
    uint32_t low_bit, bits; /* of a bit field; `low_bit` is under 8 */
};

static inline uint32_t pointer_bytes(const struct debug_info *info)
{
    return wasm_pointer_type(info->module) == TAPVM_I64 ? sizeof(uint64_t) : sizeof(uint32_t);
}

/* These follow abstract origins and specifications. Names are printable, or NULL. */
bool entry_has(struct debug_info *info, Dwarf_Die *entry, unsigned attribute);
uint64_t entry_number(struct debug_info *info, Dwarf_Die *entry, unsigned attribute,
                      uint64_t otherwise);
const char *entry_text(struct debug_info *info, Dwarf_Die *entry, unsigned attribute);
struct source_type entry_type(struct debug_info *info, Dwarf_Die *entry);

struct type type_describe(struct debug_info *info, struct source_type type);

/* False for an entry that is no part of each object, or whose place only running code knows. */
bool type_member_at(struct debug_info *info, Dwarf_Die *entry, struct member *member);

#endif
