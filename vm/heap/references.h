/* References that pass between the host and a guest. */
#ifndef VM_HEAP_REFERENCES_H
#define VM_HEAP_REFERENCES_H

#include "vm/state/heap_object.h"

/* Changes an externref into an anyref, or the other way. False at the heap's limit. */
bool convert_reference(tapvm_store *store, tapvm_type to, union slot *reference);

/*
 * What is wrong with a value from the host, to follow "is"; NULL if nothing. Its tapvm_type is
 * taken to be that of `type`.
 */
const char *value_problem(const tapvm_store *store, const tapvm_value *value,
                          struct value_type type);

#endif
