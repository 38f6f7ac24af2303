/* The names that a store offers for import, and the matching of imports against them. */
#ifndef VM_API_LINKER_H
#define VM_API_LINKER_H

#include "vm/state/instance.h"

/* Fills in the instance's imported functions, tables, memory and globals. */
tapvm_error *link_imports(tapvm_instance *instance);

/* Accepts NULL. */
void definitions_free(struct definitions *definitions);

#endif
