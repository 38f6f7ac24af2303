/* What to compile. */
#ifndef VM_CODE_RECIPE_H
#define VM_CODE_RECIPE_H

#include "vm/code/image.h"
#include "vm/state/module.h"

struct recipe {
    struct function *function;
    unsigned needs;
    uint32_t generation; /* the function's, when `needs` was read */
    enum level level;
    /* Once any is asked for, optimised code is entered at its outermost loops and at these. */
    uint32_t asked_loops[MOST_ASKED_LOOPS]; /* 0 is none */
    uint32_t asked_count;                   /* how many were ever asked for */
    /* For or from a file: it depends on nothing that is live, and can be entered at any loop. */
    bool is_precompiled;
    bool makes_twin; /* see vm/llvm/twin.h */
    /* Level 1 takes its own heat if level 2 may follow, and a profile once that is near. */
    bool takes_heat, counts_branches;
    uint64_t heat; /* the function's, when the compilation began */
};

#define MOST_PROBES 50000

struct compile_failure {
    const char *reason;
    bool may_retry;
};

extern const struct compile_failure failure_function_too_large, failure_too_many_probes,
    failure_out_of_memory;

/* NULL if the function is small enough for a compiler to try. */
const struct compile_failure *recipe_check_limits(const struct recipe *recipe);

#endif
