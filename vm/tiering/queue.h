/*
 * The process's queue of compilations, and the two threads that work on it: one for what somebody
 * is waiting for, and one at low priority for what only makes things better. Any thread may call
 * these, with or without an engine's lock unless they wait.
 */
#ifndef VM_TIERING_QUEUE_H
#define VM_TIERING_QUEUE_H

#include "vm/code/recipe.h"

/* Most urgent first. Within one, the most heat for a byte goes first; but level 1 never waits. */
enum urgency {
    URGENCY_AWAITED,    /* a guest or a tracer waits for it */
    URGENCY_HOT,        /* it is being interpreted */
    URGENCY_OPTIMISING, /* it has baseline code */
    URGENCY_AHEAD,      /* for the next attach or detach */
};

/* Does nothing if that variant of the function is already queued, but to make it more urgent. */
void queue_submit(struct function *function, unsigned needs, enum level level,
                  enum urgency urgency);

/* Until the function has no such job, or is past that generation, or the store is interrupted. */
void queue_wait(struct function *function, unsigned needs, uint32_t generation,
                const tapvm_store *store);

/* Unqueues the module's jobs. It waits for those that are reading the module, never for LLVM. */
void queue_cancel(tapvm_module *module, const char *cause);

/* Whether a new job for level 2 would have to wait for another. */
bool queue_is_optimising(void);

/* False after a shutdown, and in the child of a fork, which has no compiler threads. */
bool queue_is_open(void);

/* For a program that is about to end: unqueues every job, and takes no more. */
void compiler_shut_down(void);
/* "shutdown" once that was called, else "module unload". */
const char *compiler_unload_cause(void);

/* Makes exit() safe and quick while a compilation runs. Called for each new engine. */
void compiler_prepare_for_exit(void);

/*
 * Whether a thread is inside LLVM. exit() then has to get it out, and to wait if it is loading
 * LLVM; a program with nothing left to clean up can call _exit() instead.
 */
bool compiler_is_busy(void);

#endif
