/* Reads and validates the type section. */
#ifndef VM_DECODE_TYPE_SECTION_H
#define VM_DECODE_TYPE_SECTION_H

#include "vm/module/reader.h"

/* Fills in the module's types. A failure is left in the reader. */
void read_type_section(struct reader *reader, struct wasm_module *module);

#endif
