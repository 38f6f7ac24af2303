/* Positions from DWARF's line tables. A unit's table is read at the first question about it. */
#ifndef VM_SYMBOLS_DEBUG_LINES_H
#define VM_SYMBOLS_DEBUG_LINES_H

#include "vm/symbols/debug_units.h"

void debug_lines_read(struct debug_info *info, struct debug_unit *unit);

/* With TAPVM_WHOLE_FUNCTION, the function's first row. */
tapvm_source debug_lines_locate(struct debug_info *info, uint32_t function, uint32_t offset);

#endif
