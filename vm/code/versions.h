/* The versions of a function's threaded code. vm/tiering/safepoint.c has the protocol. */
#ifndef VM_CODE_VERSIONS_H
#define VM_CODE_VERSIONS_H

#include "vm/code/threaded_code.h"
#include "vm/state/module.h"

/* Both translate if they must. The code stays valid until this thread's next safepoint. */
tapvm_error *function_current_code(struct function *function, struct code **code);
tapvm_error *function_stepping_code(struct function *function, bool counts, struct code **code);

void function_invalidate(struct function *function, const char *cause);

/* With the engine's lock held, after its current or its installed code changed. */
void function_update_entry(struct function *function);

/* With the engine's lock held: the version that a guest frame is in, or NULL before it began. */
struct code *frame_code(const struct frame *frame);

/* With the lock held: takes a retired version off its function's list, and frees it. */
void version_free(struct code *code);

void versions_free(tapvm_module *module);

#endif
