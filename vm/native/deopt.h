/*
 * Deoptimisation: a compiled frame becomes interpreter frames, one for each function that was
 * inlined at that point. The runtime makes the frames, the compiled code fills in their values and
 * tail-calls HELPER_RESUME, and the interpreter goes on.
 */
#ifndef VM_NATIVE_DEOPT_H
#define VM_NATIVE_DEOPT_H

#include "vm/code/compiled.h"
#include "vm/code/gate.h"

/*
 * For the innermost compiled frame, which has called out at `site`. Returns the outermost frame to
 * fill, or NULL when there is no memory or stack for them: the frame then stays where it is.
 */
struct frame *deopt_begin(tapvm_instance *instance, const struct compiled *code,
                          const struct native_site *site, const char *reason);

/* Once they are filled: the new top frame, the innermost unless an exception is in flight. */
struct frame *deopt_finish(tapvm_store *store, struct gate *gate);

#endif
