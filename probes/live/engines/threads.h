/* A snapshot of the process's guest threads. Callers hold the engines' lock. */
#ifndef PROBES_LIVE_ENGINES_THREADS_H
#define PROBES_LIVE_ENGINES_THREADS_H

#include "probes/base/places.h"

/* Its state is that of its innermost stack, and its frames are those of all, innermost first. */
struct guest_thread {
    uint32_t thread;
    tapvm_thread_state state;
    uint64_t since_ns, answered_ns; /* as in tapvm_stack_report */
    uintptr_t native_stack;
    char *host_module, *host_call;
    tapvm_address_wait wait;
    place_list frames;
    bool is_cut, has_tasks;
    uint64_t task;
};

struct guest_threads {
    ARRAY(struct guest_thread) list; /* by rising id, without those that have exited */
    uint32_t most_frames;
    bool failed; /* for want of memory */
};

/* Running threads record their stacks at their next safepoint, for a later snapshot. */
void threads_ask_for_stacks(void);

struct guest_threads threads_take(uint32_t most_frames);
void threads_free(struct guest_threads *threads);

/* "idle", "blocked" or "running" */
const char *thread_state_name(tapvm_thread_state state);
uint64_t thread_age_ns(const struct guest_thread *thread);

#endif
