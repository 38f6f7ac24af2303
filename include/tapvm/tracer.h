/*
 * Tracers hear what an engine runs. The USDT probes, the print tracer and the histogram are all
 * tracers. Code is instrumented only for the callbacks that are set, and only within the scope.
 */
#ifndef TAPVM_TRACER_H
#define TAPVM_TRACER_H

#include <tapvm/code.h>
#include <tapvm/compilation.h>

typedef struct tapvm_tracer tapvm_tracer;

typedef struct tapvm_opcode_count {
    const tapvm_opcode *opcode;
    uint64_t count;
} tapvm_opcode_count;

/* What one function ran on one thread in one tier since the last collection. */
typedef struct tapvm_counts {
    tapvm_function *function;
    uint32_t thread;
    tapvm_tier tier;
    uint64_t calls;
    const tapvm_opcode_count *opcodes; /* none is zero */
    size_t opcode_count;
} tapvm_counts;

typedef struct tapvm_hostcall {
    const char *module; /* both printable, like a function's name */
    const char *name;
    tapvm_function *caller; /* NULL when the host called its own function through an export */
    uint32_t thread;
    const tapvm_value *arguments;
    size_t argument_count;
    /* The rest is set for the return. */
    const tapvm_value *results;
    size_t result_count;      /* 0 after an error */
    const tapvm_error *error; /* with which the host function ended the guest, or NULL */
    uint64_t duration_ns;
} tapvm_hostcall;

/* A call in progress, by the instruction that made it. */
typedef struct tapvm_caller {
    tapvm_function *function;
    uint32_t offset;
    tapvm_tier tier;
} tapvm_caller;

typedef struct tapvm_memory_growth {
    tapvm_function *function;
    uint32_t offset;
    uint64_t old_bytes;
    uint64_t new_bytes; /* as asked for, granted or not */
    bool granted;
    const tapvm_caller *callers; /* innermost first; a deep stack is cut */
    size_t caller_count;
} tapvm_memory_growth;

/*
 * Any callback may be NULL. Events arrive on the guest's thread, so on several threads at once,
 * except counts and compilations. A return is heard only by tracers attached at its entry.
 */
typedef struct tapvm_tracer_options {
    size_t size; /* sizeof this struct, so that it can grow */
    void *data;
    const char *name; /* the cause given when this tracer invalidates code; copied */

    /* The scope is this function, else this unit, else the engine with its future units. */
    tapvm_function *function;
    tapvm_unit *unit;
    /* These narrow it. They must always answer alike, and may call only what code.h declares. */
    bool (*select_function)(void *data, tapvm_function *function);
    bool (*select_opcode)(void *data, const tapvm_opcode *opcode);

    void (*on_instruction)(void *data, const tapvm_frame *frame);
    void (*on_function_entry)(void *data, const tapvm_frame *frame);
    void (*on_function_return)(void *data, const tapvm_frame *frame, bool unwound,
                               uint64_t duration_ns);
    /* One call at a time, on whichever thread collects. It may call only what code.h declares. */
    void (*on_counts)(void *data, const tapvm_counts *counts);
    void (*on_hostcall_entry)(void *data, const tapvm_hostcall *call);
    void (*on_hostcall_return)(void *data, const tapvm_hostcall *call);
    void (*on_memory_grow)(void *data, const tapvm_memory_growth *growth);
    /* `function` is NULL for a trap outside guest code, such as a data segment out of bounds. */
    void (*on_trap)(void *data, const tapvm_error *trap, tapvm_function *function, uint32_t offset);
    void (*on_unit_load)(void *data, tapvm_unit *unit, uint64_t bytes, uint64_t duration_ns);
    /* After the unit's last counts. Drop every pointer into it. */
    void (*on_unit_unload)(void *data, tapvm_unit *unit);
    /* On any thread, perhaps under the engine's locks. It may call only what code.h declares. */
    void (*on_compilation)(void *data, const tapvm_compilation *event);
    /* Right after the entry of a call whose return nobody will hear, as too many are open. */
    void (*on_function_dropped)(void *data, const tapvm_frame *frame);
    /*
     * on_function_return reads results but no locals. A function that only such tracers hear, and
     * whose instructions nobody does, is then optimised like any other.
     */
    bool no_locals_at_return;
} tapvm_tracer_options;

/*
 * Both may be called from any thread, and from an event. Calls that begin later are traced whole;
 * running frames follow at their next safepoint. Detaching delivers the last counts, and returns
 * once no other thread is inside one of the tracer's callbacks, but for a thread that is itself
 * blocked there in detaching a tracer that the caller is in. Detaching accepts NULL. A tracer that
 * is never detached ends with the instrumenter.
 */
TAPVM_API tapvm_error *tapvm_tracer_attach(tapvm_instrumenter *instrumenter,
                                           const tapvm_tracer_options *options,
                                           tapvm_tracer **tracer);
TAPVM_API void tapvm_tracer_detach(tapvm_tracer *tracer);

/* Reads the block counters now, and gives what is new to every tracer's on_counts. */
TAPVM_API void tapvm_instrumenter_collect(tapvm_instrumenter *instrumenter);

#endif
