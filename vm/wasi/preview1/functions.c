/* Defines the table of WASI functions in a store, and passes each call to its function. */
#include "vm/wasi/preview1/functions.h"

#include "probes/base/error.h"
#include "vm/runtime/host_call.h"
#include "vm/wasi/signals.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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
    bool is_preview0;
};

static int perform(wasi_function *function, struct wasi_call *call)
{
    if (!call->wasi->has_file_size_limit)
        return function(call);
    sigset_t previous = signal_hold(SIGXFSZ);
    int error = function(call);
    signal_release(SIGXFSZ, error == EFBIG, &previous);
    return error;
}

static tapvm_error *dispatch(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                             tapvm_value *results)
{
    const struct wasi_binding *binding = data;
    struct wasi_call call = {
        .wasi = binding->wasi,
        .store = tapvm_instance_store(caller),
        .next_argument = arguments,
        .is_preview0 = binding->is_preview0,
    };
    call.memory = tapvm_instance_memory(caller, &call.memory_size);
    results[0].i32 = wasi_errno_of(perform(binding->function, &call));
    call_end(&call);
    return NULL;
}

static size_t name_file(tapvm_host_function *call, void *data, uint32_t number, char *name,
                        size_t size)
{
    const struct wasi_binding *binding = data;
    struct wasi_descriptor *descriptor =
        call == dispatch ? descriptors_get(&binding->wasi->descriptors, number) : NULL;
    if (!descriptor)
        return 0;
    char link[sizeof "/proc/thread-self/fd/-2147483648"];
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor->host);
    ssize_t length = readlinkat(AT_FDCWD, link, name, size);
    descriptor_release(descriptor);
    return length < 0 ? 0 : (size_t)length;
}

static tapvm_error *proc_exit(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                              tapvm_value *results)
{
    (void)data, (void)caller, (void)results;
    return tapvm_error_new_exit(arguments[0].i32);
}

static bool make_bindings(tapvm_wasi *wasi)
{
    wasi->bindings = calloc(2 * COUNT_OF(table), sizeof *wasi->bindings);
    for (size_t i = 0; wasi->bindings && i < 2 * COUNT_OF(table); i++)
        wasi->bindings[i] =
            (struct wasi_binding){wasi, table[i % COUNT_OF(table)].function, i >= COUNT_OF(table)};
    return wasi->bindings;
}

static tapvm_error *define_version(tapvm_wasi *wasi, tapvm_store *store, bool is_preview0)
{
    const char *module = is_preview0 ? "wasi_unstable" : "wasi_snapshot_preview1";
    struct wasi_binding *bindings = wasi->bindings + (is_preview0 ? COUNT_OF(table) : 0);
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (is_preview0 && table[i].function == wasi_sock_accept)
            continue;
        tapvm_error *error = tapvm_store_define_function(
            store, module, table[i].name, table[i].signature, dispatch, &bindings[i]);
        if (error)
            return error;
    }
    return tapvm_store_define_function(store, module, "proc_exit", "i32 ->", proc_exit, NULL);
}

tapvm_error *tapvm_wasi_define(tapvm_wasi *wasi, tapvm_store *store)
{
    if (!wasi->bindings && !make_bindings(wasi))
        return error_out_of_memory();
    wasi_note_file_size_limit(wasi);
    host_name_files_with(store, name_file);
    tapvm_error *error = define_version(wasi, store, false);
    return error ? error : define_version(wasi, store, true);
}
