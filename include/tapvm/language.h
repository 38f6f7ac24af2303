/*
 * How a language plugs into the instrument framework: one table of callbacks, and the calls that
 * its runtime makes. Only a language's implementer needs this header.
 *
 * The framework may hold its own lock during a callback. So the language calls nothing below while
 * it holds a lock that one of its callbacks takes.
 */
#ifndef TAPVM_LANGUAGE_H
#define TAPVM_LANGUAGE_H

#include <tapvm/tracer.h>

/* One OS thread's counters for one unit. */
typedef struct tapvm_counters tapvm_counters;

typedef struct tapvm_function_info {
    char *name;           /* printable and from malloc; the framework frees it */
    const char *language; /* static, or NULL */
    bool has_body;        /* false for an import */
} tapvm_function_info;

/* Which members of tapvm_function_info the framework wants, since some are costly. */
enum tapvm_wanted {
    TAPVM_WANT_NAME = 1 << 0,
    TAPVM_WANT_LANGUAGE = 1 << 1,
};

/*
 * A block is a run of instructions that execute together, but for a trap. Each has one counter,
 * which running code raises when it reaches the block's end. `counter` is the block's index among
 * the unit's counters. A function's blocks have consecutive counters, and its first block runs once
 * a call. If a jump can reach a function's first instruction, as when it starts with a loop, give
 * it an empty first block: visit a NULL `instruction` first, and raise that counter on each call.
 * With a tapvm_runtime, the framework checks this: see its `call_offset`.
 */
typedef bool tapvm_code_visitor(void *data, const tapvm_instruction *instruction, uint32_t counter);

/* Filled by the language for an event, and kept in place from an enter to its return. */
struct tapvm_frame {
    tapvm_function *function;
    const tapvm_instruction *instruction; /* NULL for the whole function */
    tapvm_tier tier;
    uint32_t thread;
    void *data;           /* the language's own */
    uint64_t reserved[4]; /* the framework's own: pairs a return with its enter */
};

/* Bytes of the guest's memory; none when `bytes` is 0. */
typedef struct tapvm_range {
    uint64_t address, bytes;
    uint32_t memory; /* its index, in a language with several */
} tapvm_range;

/* `engine` and `unit` are the pointers that the language registered. */
typedef struct tapvm_language {
    size_t size; /* sizeof this struct, so that it can grow */
    const char *name;
    const tapvm_opcode *opcodes; /* every instruction's opcode points into this array */
    size_t opcode_count;

    void (*describe)(void *unit, uint32_t function, unsigned wanted, tapvm_function_info *info);
    /* Visits a function's instructions in order of offset, until the visitor returns false. */
    tapvm_error *(*visit_code)(void *unit, uint32_t function, tapvm_code_visitor *visit,
                               void *data);
    /* What the function needs has changed: no later call may use its present code. */
    void (*invalidate)(void *unit, uint32_t function, const char *cause);

    /* The rest may be NULL. */

    /* Ends a series of invalidations: running frames should now move to new code. */
    void (*publish)(void *engine);
    /*
     * The file name lives as long as the unit. `offset` may be TAPVM_WHOLE_FUNCTION, or come from a
     * tracer and be anything.
     */
    tapvm_source (*locate)(void *unit, uint32_t function, uint32_t offset);
    void (*format_immediates)(void *unit, uint32_t function, uint32_t offset, char *text,
                              size_t size);
    bool (*read_local)(const tapvm_frame *frame, uint32_t index, tapvm_value *value);
    bool (*read_operand)(const tapvm_frame *frame, uint32_t index, tapvm_value *value);
    uint32_t (*depth)(const tapvm_frame *frame);
    /* Before an instruction with TAPVM_TRAIT_MEMORY: what it will touch. Both start empty. */
    void (*locate_access)(const tapvm_frame *frame, tapvm_range *read, tapvm_range *written);
    /* As tapvm_function_frames, with `most` above 0. Without it, `locate` gives the only frame. */
    size_t (*locate_frames)(void *unit, uint32_t function, uint32_t offset,
                            tapvm_source_frame *frames, size_t most);
    /* The author's spelling of a function's name where it differs, else NULL. Like a file name. */
    const char *(*source_name)(void *unit, uint32_t function);
    /* The callee of each call inlined into a function, at any depth. NULL past the last. */
    const char *(*inlined_function)(void *unit, uint32_t function, size_t index);
    /* Writes any bytes and a NUL. False leaves the value to be shown by its tapvm_type. */
    bool (*format_value)(const tapvm_frame *frame, const tapvm_value *value, char *text,
                         size_t size);
    /* Like `locate`, for the last character of that instruction's or function's source. */
    tapvm_source (*locate_end)(void *unit, uint32_t function, uint32_t offset);
    /* For the switch `source_information`: reads now what `locate` would read when first asked. */
    tapvm_error *(*read_source)(void *unit, uint32_t function);
    /*
     * A tracer has come or gone. `needs` is what all of them need together, in whichever functions.
     * It is for a language that learns of its functions only while it watches them run.
     */
    void (*tracers_changed)(void *engine, unsigned needs);
    /* Whether read_local and read_operand may be called during tapvm_fire_unwind. */
    bool reads_unwinding_frames;

    /* Stacks, sampling, traps and the like: see <tapvm/runtime.h>. */
    const struct tapvm_runtime *runtime;
} tapvm_language;

/* The table must outlive the instrumenter. Unload every unit before freeing it. */
TAPVM_API tapvm_error *tapvm_instrumenter_new(const tapvm_language *language, void *engine,
                                              tapvm_instrumenter **instrumenter);
TAPVM_API void tapvm_instrumenter_free(tapvm_instrumenter *instrumenter);
/*
 * An error if the language has broken a rule that counts rest on. From then on no tracer gets any,
 * and histograms and tapstat give this error. Most breaches are found by a collection.
 */
TAPVM_API tapvm_error *tapvm_instrumenter_check(const tapvm_instrumenter *instrumenter);

typedef struct tapvm_unit_options {
    size_t size;
    void *data;       /* the `unit` of the callbacks */
    const char *name; /* printable; copied */
    uint32_t function_count;
    uint32_t counter_count;
    uint64_t bytes;
    uint64_t load_duration_ns;
    const tapvm_label *labels; /* copied, like the next */
    size_t label_count;
    const char *build_id; /* may be NULL */
    /* Room for tapvm_unit_add_function, which counter_count must have too. Unused room is free. */
    uint64_t spare_functions;
    /* Its functions need counts from the start, so no tracer that counts invalidates them. */
    bool always_count;
} tapvm_unit_options;

/*
 * Sets *unit first, then runs the probers: callbacks may arrive before it returns. A failure leaves
 * nothing loaded, and *unit NULL. It may wait for a tracer that must not miss the unit's start.
 */
TAPVM_API tapvm_error *tapvm_unit_load(tapvm_instrumenter *instrumenter,
                                       const tapvm_unit_options *options, tapvm_unit **unit);
/* None of its code may be running, and its counters must have been freed. */
TAPVM_API void tapvm_unit_unload(tapvm_unit *unit);

/*
 * Gives the unit its next function, whose index is tapvm_unit_function_count before the call. One
 * thread at a time adds to a unit. Callbacks may arrive before it returns, but after *function is
 * set. That stays NULL only for TAPVM_ERROR_LIMIT, when the unit has no room.
 */
TAPVM_API tapvm_error *tapvm_unit_add_function(tapvm_unit *unit, tapvm_function **function);
/*
 * For code that changes. Collects what the old code has counted, calls `change`, and asks
 * visit_code again; the function is then invalidated, and the probers visit it. `change` may call
 * only what code.h declares. The new code may have any counters that no other function has, and the
 * old code must raise no more. A probe stays where an instruction with the same traits starts at
 * its offset; any other stays valid, but never fires again.
 */
TAPVM_API tapvm_error *tapvm_function_relist(tapvm_function *function, void (*change)(void *data),
                                             void *data);

/* What code must do for its observers. A new need is followed by `invalidate` at once. */
enum tapvm_need {
    TAPVM_NEEDS_COUNTS = 1 << 0, /* raise the block counters */
    TAPVM_NEEDS_ENTER = 1 << 1,  /* call tapvm_fire_enter */
    TAPVM_NEEDS_RETURN = 1 << 2, /* and then tapvm_fire_return or tapvm_fire_unwind */
    TAPVM_NEEDS_SITES = 1 << 3,  /* ask tapvm_instruction_needs about each instruction */
};

/* Here enter and return are about the whole function. One atomic load. */
TAPVM_API unsigned tapvm_function_needs(const tapvm_function *function);
/* Enter, enter and return, or nothing. */
TAPVM_API unsigned tapvm_instruction_needs(tapvm_function *function,
                                           const tapvm_instruction *instruction);

/*
 * Events at a site. Firing where nobody listens is harmless. A returned error is an instrument's
 * kill, which the language owns and unwinds with; the site that fired has then been left.
 */
TAPVM_API tapvm_error *tapvm_fire_enter(tapvm_frame *frame);
TAPVM_API tapvm_error *tapvm_fire_return(tapvm_frame *frame, const tapvm_value *results,
                                         size_t result_count);
/* For each entered site that `error` unwinds, innermost first, whatever its kind. */
TAPVM_API void tapvm_fire_unwind(tapvm_frame *frame, const tapvm_error *error);

/* Call it before making counting code for a function: only such functions are collected. */
TAPVM_API void tapvm_function_begin_counting(tapvm_function *function);

/*
 * Counters start at zero and cost no memory until they are raised. One thread at a time raises
 * them, with relaxed atomic loads and stores. Moving or freeing them first collects what they hold,
 * or keeps that for the next batch if only the USDT probes count.
 */
TAPVM_API tapvm_error *tapvm_counters_new(tapvm_unit *unit, uint32_t thread,
                                          tapvm_counters **counters);
TAPVM_API uint64_t *tapvm_counters_array(tapvm_counters *counters, tapvm_tier tier);
TAPVM_API void tapvm_counters_move(tapvm_counters *counters, uint32_t thread);
TAPVM_API void tapvm_counters_free(tapvm_counters *counters);

/*
 * Execution stopped inside a block, whose counter was therefore not raised. Counts that block from
 * its start to the instruction at `offset`, and that one too if it `began`.
 */
TAPVM_API void tapvm_counters_add_partial(tapvm_counters *counters, tapvm_function *function,
                                          tapvm_tier tier, uint32_t offset, bool began);

#endif
