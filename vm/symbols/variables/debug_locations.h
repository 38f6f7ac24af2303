/* Where DWARF says that a variable is. libdw does not know DW_OP_WASM_location. */
#ifndef VM_SYMBOLS_VARIABLES_DEBUG_LOCATIONS_H
#define VM_SYMBOLS_VARIABLES_DEBUG_LOCATIONS_H

#include "vm/symbols/variables/debug_types.h"

enum presence {
    ABSENT,    /* optimised out */
    ELSEWHERE, /* in a place that cannot be read at the entry, such as the function's frame */
    PRESENT,
};

/* Both fill in the value's pieces, for PRESENT. The value has its type. */
enum presence locate_global(struct debug_info *info, Dwarf_Die *variable,
                            struct source_value *value);
/* At the first instruction of the function, where its locals are still its parameters. */
enum presence locate_parameter(struct debug_info *info, Dwarf_Die *parameter, uint32_t function,
                               struct source_value *value);

#endif
