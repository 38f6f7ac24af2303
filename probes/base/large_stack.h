/* Room for libraries that need more stack than a host's thread may have left. */
#ifndef PROBES_BASE_LARGE_STACK_H
#define PROBES_BASE_LARGE_STACK_H

#include <stdbool.h>
#include <stddef.h>

#define LARGE_STACK_BYTES ((size_t)4 << 20)

/*
 * Calls `function` on this thread, but on a stack of that size. It must return, and must not run a
 * guest. Calls may nest. False, and no call, if there is no memory for the stack.
 */
bool call_on_large_stack(void (*function)(void *data), void *data);

#endif
