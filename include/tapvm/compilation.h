/*
 * What the compiler does, as a tracer's on_compilation hears it.
 *
 * A job is queued, and then ends in exactly one of done, failed and unqueued; it may start before
 * that. Code that is done may later be invalidated, and running frames may deoptimise out of it.
 */
#ifndef TAPVM_COMPILATION_H
#define TAPVM_COMPILATION_H

#include <tapvm/code.h>

typedef enum tapvm_compilation_event {
    TAPVM_COMPILE_QUEUED,
    TAPVM_COMPILE_UNQUEUED, /* also a bailout that may be retried */
    TAPVM_COMPILE_START,
    TAPVM_COMPILE_DONE,
    TAPVM_COMPILE_FAILED,      /* for good: the function stays interpreted */
    TAPVM_COMPILE_DEOPT,       /* a running frame leaves compiled code */
    TAPVM_COMPILE_INVALIDATED, /* compiled code is taken out of service */
} tapvm_compilation_event;

/* Members that do not belong to the event are 0 or "". Valid only during the callback. */
typedef struct tapvm_compilation {
    tapvm_compilation_event event;
    tapvm_function *function;
    uint64_t job;              /* unique in the process */
    const char *configuration; /* "plain", "counting", "probed" or "probed+counting" */
    uint32_t level;            /* 1 is quick to make, 2 is optimised */

    /* Queued. */
    uint64_t hotness;
    uint32_t queue_length; /* this job included */

    /* Start. */
    uint64_t waited_ns;

    /* Unqueued, failed, deopt and invalidated. */
    const char *reason; /* one of a few fixed phrases */
    const char *cause;  /* which tracer or instrument, "module unload", "shutdown" … */
    uint32_t offset;    /* of a deopt */

    /* Done. The code's place is also given when it is invalidated. */
    const void *code_address;
    uint32_t code_bytes;
    uint32_t body_bytes;
    uint64_t front_ns; /* building and optimising the IR */
    uint64_t back_ns;  /* making and loading machine code */
    uint32_t inlined_calls;
    uint32_t dispatched_calls;
    uint32_t ir_size_before; /* instructions, before and after optimisation */
    uint32_t ir_size_after;
} tapvm_compilation;

#endif
