/* How a value of some type is passed to a function, or returned, if no optimiser interferes. */
#ifndef VM_SYMBOLS_VARIABLES_PASSING_H
#define VM_SYMBOLS_VARIABLES_PASSING_H

#include "vm/symbols/variables/debug_types.h"

enum convention {
    CONVENTION_C,
    CONVENTION_RUST
};

struct passing {
    bool is_unknown;
    bool is_indirect;    /* as a pointer to a copy */
    bool may_be_integer; /* instead: newer releases of Rust pack up to 8 bytes into an i64 */
    uint32_t slot_count; /* wasm parameters */
    struct slot {
        tapvm_type type;
        uint32_t offset, bytes; /* of the part of the value that it holds */
    } slots[2];
};

struct passing passing_of(struct debug_info *info, struct source_type of,
                          enum convention convention);

#endif
