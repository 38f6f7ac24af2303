/*
 * What DWARF's entries say of a function: its name, where it is defined, and the calls that were
 * inlined into it. A unit is searched for definitions once, and each function is indexed once.
 */
#ifndef VM_SYMBOLS_DEBUG_SCOPES_H
#define VM_SYMBOLS_DEBUG_SCOPES_H

#include "vm/symbols/debug_units.h"
#include "vm/symbols/symbols.h"

void debug_scopes_read_definitions(struct debug_info *info, struct debug_unit *unit);
void debug_scopes_free(struct debug_info *info);

/* NULL if there is none. */
Dwarf_Die *debug_scopes_definition(struct debug_info *info, uint32_t function);
const char *debug_scopes_name(struct debug_info *info, uint32_t function);
tapvm_source debug_scopes_declaration(struct debug_info *info, uint32_t function);

/* As a provider's `frames`. `innermost` is the instruction's position in the line table. */
size_t debug_scopes_frames(struct debug_info *info, uint32_t function, uint32_t offset,
                           tapvm_source innermost,
                           struct source_frame frames[static SOURCE_MAX_FRAMES]);

/* As wasm_inlined_function. */
const char *debug_scopes_inlined(struct debug_info *info, uint32_t function, size_t index);

#endif
