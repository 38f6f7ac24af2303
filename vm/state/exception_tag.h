/* A tag: what an exception is thrown with and caught by. Its address is its identity. */
#ifndef VM_STATE_EXCEPTION_TAG_H
#define VM_STATE_EXCEPTION_TAG_H

#include <tapvm/tapvm.h>

/* It belongs to the instance that defines it, or to the store if the host made it. */
struct tapvm_exception_tag {
    const tapvm_signature *signature; /* interned; its parameters are the payload's types */
    const tapvm_instance *instance;   /* NULL if the host made it */
    const tapvm_store *store;
    uint32_t index;   /* in that instance's module */
    const char *name; /* NULL until exception_tag_name is asked */
};

#endif
