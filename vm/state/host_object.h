/* What a host makes for modules to import. Its store owns it. */
#ifndef VM_STATE_HOST_OBJECT_H
#define VM_STATE_HOST_OBJECT_H

#include "vm/state/instance.h"

struct host_object {
    struct host_object *next;
    tapvm_extern_kind kind;
    union {
        tapvm_callable callable; /* its function is a struct host_function, which it owns */
        struct table table;
        struct memory *memory; /* a reference; another store may have made it */
        struct {
            tapvm_global global;
            union slot value;
        };
        tapvm_exception_tag tag;
    };
};

#endif
