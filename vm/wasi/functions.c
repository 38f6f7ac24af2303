/* Defines the table of WASI functions in a store, and passes each call to its function. */
#include "vm/wasi/functions.h"

#include "probes/support/error.h"

#include <stdlib.h>

#define MODULE_NAME "wasi_snapshot_preview1"

static const struct {
    const char *name;
    const char *signature;
    wasi_function *function;
} table[] = {
#define ROW(name, parameters) {#name, parameters " -> i32", wasi_##name},
    WASI_FUNCTIONS(ROW)
#undef ROW
};

struct wasi_binding {
    tapvm_wasi *wasi;
    wasi_function *function;
};

static tapvm_error *dispatch(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                             tapvm_value *results)
{
    const struct wasi_binding *binding = data;
    struct wasi_call call = {
        .wasi = binding->wasi,
        .store = tapvm_instance_store(caller),
        .next_argument = arguments,
    };
    call.memory = tapvm_instance_memory(caller, &call.memory_size);
    results[0].i32 = wasi_errno_of(binding->function(&call));
    return NULL;
}

static tapvm_error *proc_exit(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                              tapvm_value *results)
{
    (void)data, (void)caller, (void)results;
    return tapvm_error_new_exit(arguments[0].i32);
}

tapvm_error *tapvm_wasi_define(tapvm_wasi *wasi, tapvm_store *store)
{
    if (!wasi->bindings)
        wasi->bindings = calloc(COUNT_OF(table), sizeof *wasi->bindings);
    if (!wasi->bindings)
        return error_out_of_memory();
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        wasi->bindings[i] = (struct wasi_binding){wasi, table[i].function};
        tapvm_error *error = tapvm_store_define_function(
            store, MODULE_NAME, table[i].name, table[i].signature, dispatch, &wasi->bindings[i]);
        if (error)
            return error;
    }
    return tapvm_store_define_function(store, MODULE_NAME, "proc_exit", "i32 ->", proc_exit, NULL);
}
