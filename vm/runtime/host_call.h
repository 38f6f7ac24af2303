/* Host functions. A call to one has a frame like any other, so stacks show it. */
#ifndef VM_RUNTIME_HOST_CALL_H
#define VM_RUNTIME_HOST_CALL_H

#include "vm/state/module.h"
#include "vm/state/store.h"

struct host_function {
    struct function function; /* first, so that a frame's function leads here */
    tapvm_host_function *call;
    void *data;
    char *module, *name; /* printable */
};

tapvm_error *host_function_new(tapvm_engine *engine, const char *module, const char *name,
                               const char *signature_text, tapvm_host_function *call, void *data,
                               struct host_function **made);
void host_function_free(struct host_function *host);

/* Lets tracers show which file a descriptor stands for. */
void host_name_files_with(tapvm_store *store, host_file_namer *namer);

/*
 * Runs the top frame, a host function's, from its arguments to its results in the same slots, or
 * to an exception in flight.
 */
void host_call(struct frame *frame);

#endif
