/* What the compiled tier keeps for each function. */
#ifndef VM_STATE_NATIVE_STATE_H
#define VM_STATE_NATIVE_STATE_H

#include <stdatomic.h>
#include <sys/queue.h>

#include <tapvm/runtime.h>

#define MOST_ASKED_LOOPS 6

/* A function keeps compiled code for each, so that attaching and detaching need not compile. */
enum variant {
    VARIANT_PLAIN,
    VARIANT_COUNTING,
    VARIANT_PROBED,
    VARIANT_COUNT
};

/* Code with probes is always entered through the interpreter, whose frame tools read. */
static inline bool needs_frame(unsigned needs)
{
    return needs & ~(unsigned)TAPVM_NEEDS_COUNTS;
}

/* Then it keeps its locals and operands there throughout, and inlines nothing. */
static inline bool needs_values_in_frame(unsigned needs)
{
    return needs & (TAPVM_NEEDS_SITES | TAPVM_NEEDS_LOCALS_AT_RETURN);
}

static inline enum variant variant_for(unsigned needs)
{
    if (needs_frame(needs))
        return VARIANT_PROBED;
    return needs ? VARIANT_COUNTING : VARIANT_PLAIN;
}

struct native_state {
    /* What a call runs, or NULL. Written under the engine's lock. */
    _Atomic(struct compiled *) installed;

    /* Estimates, which any thread updates with relaxed loads and stores: see tiering.c. */
    _Atomic uint64_t heat, next_look;
    _Atomic uint32_t missed_entries;

    /* Each is set once, by whoever first needs it. */
    _Atomic(struct chains *) chains;
    _Atomic(uint32_t *) branch_counts; /* see vm/flow/branch_counts.h */

    atomic_bool is_profiled; /* its branches have been counted for long enough */
    atomic_bool has_failed, has_failed_to_optimise;
    _Atomic uint32_t retry_generation; /* after a bailout, the first generation to try again in */

    /* Guarded by the engine's lock. */
    struct compiled *kept[VARIANT_COUNT];
    LIST_HEAD(, membership) memberships; /* all compiled code that holds this function's body */
    struct function *next_changed;
    bool is_changed;
    bool is_counting_awaited; /* it had code when a tracer first asked for counting */
    uint32_t asked_loops[MOST_ASKED_LOOPS];
    uint32_t asked_count;

    struct job *jobs[VARIANT_COUNT]; /* guarded by the queue's lock */

    /* Set by any thread. Dead locals may then be wrong in its interpreted frames. */
    atomic_bool was_deoptimised;
};

#endif
