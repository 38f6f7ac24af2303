/* Facts about the calling thread, each found once. */
#ifndef VM_STATE_OS_THREAD_H
#define VM_STATE_OS_THREAD_H

#include <stdint.h>

uint32_t os_thread_id(void);

/* Guests must stay above this address, which leaves room for host functions and for unwinding. */
uintptr_t os_thread_stack_limit(void);

#endif
