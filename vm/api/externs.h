/* Between the VM's own objects and the handles that a host has for them. */
#ifndef VM_API_EXTERNS_H
#define VM_API_EXTERNS_H

#include "vm/state/instance.h"

static inline struct memory *memory_of(const tapvm_memory *handle)
{
    return (struct memory *)handle;
}

static inline struct table *table_of(const tapvm_table *handle)
{
    return (struct table *)handle;
}

const char *extern_kind_name(tapvm_extern_kind kind);

/* An error unless it names an object that this store may use. */
tapvm_error *extern_check(const tapvm_store *store, tapvm_extern item);

tapvm_extern extern_of_export(tapvm_instance *instance, const struct wasm_export *export);

#endif
