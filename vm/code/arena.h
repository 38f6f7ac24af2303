/*
 * All machine code of the process lies in one reserved range, so that a signal handler or an eBPF
 * program can recognise it by two comparisons. Any thread may call these.
 */
#ifndef VM_CODE_ARENA_H
#define VM_CODE_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies code in, aligned to a cache line. NULL when there is no room. */
const uint8_t *arena_add(const void *code, size_t size);
/* The newest pages stay writable until this, which interrupts every thread of the process. */
void arena_seal(void);
void arena_remove(const uint8_t *code, size_t size);

/* NULL, or a sentence on why the system has refused to take any code. */
const char *arena_problem(void);

/* Reserves the range if nothing has yet. Both are 0 if that fails. */
void arena_range(uintptr_t *start, uintptr_t *end);

/* Safe in a signal handler. */
bool arena_contains(uintptr_t address);

#endif
