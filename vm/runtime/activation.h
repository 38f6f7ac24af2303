/* Calls from C into a guest. */
#ifndef VM_RUNTIME_ACTIVATION_H
#define VM_RUNTIME_ACTIVATION_H

#include <setjmp.h>

#include "vm/state/store.h"

/* One tapvm_call in progress. Unwinding jumps no further, so it never skips a host's frame. */
struct activation {
    tapvm_store *store;
    struct frame *boundary;
    tapvm_error *volatile error;
    const struct exception_history *uncaught; /* if that is what ends it */
    void *outer_exception; /* in flight when an event's callback made this call */
    unsigned hosts_float_mode;
    jmp_buf landing;
};

/* This thread's innermost one, in any store. Initial-exec, for signal handlers and profilers. */
extern __thread struct activation *current_activation __attribute__((tls_model("initial-exec")));

/* Both make it the top frame. The second follows a boundary, has no arguments yet, and may trap. */
struct frame *push_boundary(tapvm_store *store, tapvm_instance *instance);
struct frame *push_first_frame(tapvm_store *store, const tapvm_callable *callable);

#endif
