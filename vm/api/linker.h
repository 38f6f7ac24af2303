/* The names that a store offers for import, and the matching of imports against them. */
#ifndef VM_API_LINKER_H
#define VM_API_LINKER_H

#include "vm/state/instance.h"

/* Fills in the instance's imports: from `items`, by position, or by name if that is NULL. */
tapvm_error *link_imports(tapvm_instance *instance, const tapvm_extern *items);

/* Accepts NULL. */
void definitions_free(struct definitions *definitions);

#endif
