/* Host functions. A call to one has a frame like any other, so stacks show it. */
#ifndef VM_RUNTIME_HOST_CALL_H
#define VM_RUNTIME_HOST_CALL_H

#include <tapvm/runtime.h>
#include <tapvm/usdt.h>

#include "vm/state/module.h"
#include "vm/state/store.h"

/* What a tapvm_guest_view's `host_frame` points to. */
struct observed_host_call {
    const struct frame *frame;
    void *data; /* the host function's */
    const tapvm_value *arguments;
    const tapvm_value *results; /* NULL until it has returned */
};

/* Gives tracers the meaning of a component's core values. */
struct host_lifter {
    /* See tapvm_runtime.lift_value. */
    const char *(*value)(const struct observed_host_call *call, uint32_t index,
                         struct tapvm_usdt_captured *value, char *text);
    /* See TAPVM_WASI_INTERFACE_PREFIX. */
    uint32_t (*error)(const struct observed_host_call *call);
};

struct host_function {
    struct function function; /* first, so that a frame's function leads here */
    tapvm_host_function *call;
    void *data;
    const struct host_lifter *lifter; /* NULL outside a component */
    const char *module, *name;        /* printable */
    struct host_function *retyped;    /* a list of its copies, which share its names */
};

/* The signature is interned. NULL without memory. */
struct host_function *host_function_new(const char *module, const char *name,
                                        const tapvm_signature *signature, tapvm_host_function *call,
                                        void *data);
/* For a component. It does not copy the names, which are printable and outlast its calls. */
struct host_function *host_function_new_lifted(const char *module, const char *name,
                                               const tapvm_signature *signature,
                                               tapvm_host_function *call, void *data,
                                               const struct host_lifter *lifter);
void host_function_free(struct host_function *host);

/*
 * A host writes only top types, so its function serves any import whose type erases to its own. The
 * copy that this gives has the import's type, against which its results are checked. It belongs to
 * the host function. Any other type gives the function itself. NULL without memory.
 */
struct function *host_function_for(struct host_function *host, const tapvm_signature *wanted);

/* Lets tracers show which file a descriptor stands for. */
void host_name_files_with(tapvm_store *store, host_file_namer *namer);

/* tapvm_runtime.lift_value */
const char *host_lift_value(const void *host_frame, uint32_t index,
                            struct tapvm_usdt_captured *value, char *text);

/*
 * Runs the top frame, a host function's, from its arguments to its results in the same slots, or
 * to an exception in flight.
 */
void host_call(struct frame *frame);

#endif
