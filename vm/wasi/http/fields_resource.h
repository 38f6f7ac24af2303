/* The functions of wasi:http's `fields`. */
#ifndef VM_WASI_HTTP_FIELDS_RESOURCE_H
#define VM_WASI_HTTP_FIELDS_RESOURCE_H

#include "vm/component/host_interface.h"

host_method_function fields_construct, fields_from_list, fields_get, fields_has, fields_set,
    fields_remove, fields_add, fields_entries, fields_clone;

/* The trap for a guest that needs a list, and can have no more. */
tapvm_error *too_many_field_lists(void);

#endif
