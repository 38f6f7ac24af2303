/* Runs a generated program under some set-up, and summarises all that it did, for comparison. */
#ifndef TESTS_UNIT_SUPPORT_OUTCOME_H
#define TESTS_UNIT_SUPPORT_OUTCOME_H

#include <tapvm/tracer.h>

#include "tests/unit/support/generator.h"

/* With two runs, each in its own store, the second meets the code that the first has left. */
enum runs {
    ONE_RUN,
    TRACED_THEN_PLAIN,
    PLAIN_THEN_TRACED
};

/* Any pointer may be NULL. */
struct setup {
    tapvm_tiering tiering;
    enum runs runs;
    bool allow_precompiled;
    bool forces_level_2;
    uint64_t profile_seed;               /* for make_up_branch_counts, unless it is 0 */
    const char *stress_seed;             /* for TAPVM_STRESS_SEED */
    const tapvm_tracer_options *tracer;  /* attached for the whole of a traced run */
    const tapvm_tracer_options *witness; /* attached throughout */
    /* Called inside each host call, so with guest frames running. */
    void (*in_host)(void *data, tapvm_instrumenter *instrumenter);
    void (*before_call)(void *data, tapvm_instrumenter *instrumenter); /* of each entry point */
    void *data;
};

/*
 * Calls each entry point in turn. Returns text, from malloc: a line for each call with its results
 * or its error and backtrace, and then the globals and hashes of the memories and of the host
 * calls.
 */
char *program_outcome(const binary *program, const struct setup *setup);

#endif
