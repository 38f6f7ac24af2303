/* From a value to its parts, and to the loads that read it. As the functions of variables.h. */
#ifndef VM_SYMBOLS_VARIABLES_VALUE_PARTS_H
#define VM_SYMBOLS_VARIABLES_VALUE_PARTS_H

#include "vm/symbols/variables/debug_types.h"

tapvm_error *part_member(struct source_value *value, const char *name);
tapvm_error *part_element(struct source_value *value, int64_t index);
tapvm_error *part_read(struct source_value *value, struct source_reading *reading);
tapvm_error *part_extent(struct source_value *value, uint64_t *address, uint32_t *size);

#endif
