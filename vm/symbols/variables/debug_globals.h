/* The variables and structures of all units, by name. They are listed at the first question. */
#ifndef VM_SYMBOLS_VARIABLES_DEBUG_GLOBALS_H
#define VM_SYMBOLS_VARIABLES_DEBUG_GLOBALS_H

#include "vm/symbols/variables/debug_types.h"
#include "vm/symbols/variables/name_list.h"

/* False if there is none of that name. Otherwise it fills in the value or the error. */
bool debug_find_global(struct debug_info *info, uint32_t function, const char *name,
                       struct source_value *value, tapvm_error **error);

/* See source_variable_at. */
const char *debug_global_at(struct debug_info *info, uint64_t address, uint32_t *offset);

/* Those of the function's unit come first. */
void debug_list_globals(struct debug_info *info, uint32_t function, struct name_list *list);

/* The definition of a structure that a unit only declares. NULL for none, or if they differ. */
void *debug_find_structure(struct debug_info *info, const char *name);

#endif
