/* The functions, tables, memories, globals and tags that hosts make. */
#ifndef VM_API_HOST_OBJECTS_H
#define VM_API_HOST_OBJECTS_H

#include "vm/runtime/host_call.h"
#include "vm/state/instance.h"

/* Checks a value against the type, and only then writes it. NULL stands for zero, or null. */
tapvm_error *host_value_take(tapvm_store *store, const tapvm_value *value, struct value_type type,
                             union slot *slot);

/* The store holds a reference to it from now on. */
tapvm_error *host_keep_memory(tapvm_store *store, struct memory *memory);

void host_objects_free(tapvm_store *store);

/* Takes `host` over, on failure too. NULL stands for a lack of memory. */
tapvm_error *host_callable_adopt(tapvm_store *store, struct host_function *host,
                                 tapvm_callable **callable);

#endif
