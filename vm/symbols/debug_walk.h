/* Visits all of DWARF's entries below one, in the order of the file. */
#ifndef VM_SYMBOLS_DEBUG_WALK_H
#define VM_SYMBOLS_DEBUG_WALK_H

#include "vm/symbols/debug_units.h"

struct entry_walk {
    Dwarf_Die entry;
    uint32_t depth; /* of `entry`; 0 at the start */
    bool is_damaged;
};

/* For what is read once: each step is paid for with debug_spend. */
bool walk_next_entry(struct debug_info *info, struct entry_walk *walk);

/* For what is read at each question: direct children only, paid for from `steps_left`. */
bool walk_next_child(struct debug_info *info, struct entry_walk *walk);

#endif
