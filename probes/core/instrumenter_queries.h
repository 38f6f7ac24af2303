/* What the rest of probes/ may ask an instrumenter, beyond the public headers. Any thread. */
#ifndef PROBES_CORE_INSTRUMENTER_QUERIES_H
#define PROBES_CORE_INSTRUMENTER_QUERIES_H

#include <tapvm/runtime.h>

/* The calls of <tapvm/language.h> with like names, without live tracing. */
tapvm_error *instrumenter_create(const tapvm_language *language, void *engine,
                                 tapvm_instrumenter **instrumenter);
void instrumenter_destroy(tapvm_instrumenter *instrumenter);
tapvm_error *unit_load(tapvm_instrumenter *instrumenter, const tapvm_unit_options *options,
                       tapvm_unit **unit);
void unit_unload(tapvm_unit *unit);

enum tracer_habit {
    /* Code raises its block counters even without on_counts, for the totals of requests. */
    TRACER_RAISES_COUNTERS = 1 << 0,
    /* The counts of instances that end in quick succession may wait for its next collection. */
    TRACER_COLLECTS_OFTEN = 1 << 1,
};

/* tapvm_tracer_attach, for a tracer with such habits. */
tapvm_error *tracer_attach(tapvm_instrumenter *instrumenter, const tapvm_tracer_options *options,
                           unsigned habits, tapvm_tracer **tracer);

const tapvm_language *instrumenter_language(const tapvm_instrumenter *instrumenter);
/* All zero when the language gave none. */
const tapvm_runtime *instrumenter_runtime(const tapvm_instrumenter *instrumenter);
void *instrumenter_engine(const tapvm_instrumenter *instrumenter);

/*
 * Calls `visit` for each unit in order of loading, until it returns false. No lock is held
 * meanwhile, but unloading that unit waits for the visit to end.
 */
void instrumenter_visit_units(tapvm_instrumenter *instrumenter,
                              bool (*visit)(void *data, tapvm_unit *unit), void *data);

/*
 * 0 unless every call that begins now raises its counters. Two equal answers mean that this has
 * held all the time between them.
 */
uint64_t instrumenter_counting_spell(const tapvm_instrumenter *instrumenter);

tapvm_instrumenter *unit_instrumenter(const tapvm_unit *unit);
/* The `bytes` that it was loaded with. */
uint64_t unit_bytes(const tapvm_unit *unit);
/* The high 32 bits of its functions' ids. */
uint32_t unit_number(const tapvm_unit *unit);
/* CPU time that has not been reported yet. */
_Atomic uint64_t *unit_cpu_ns(tapvm_unit *unit);
/* The most functions that it can come to have. */
uint32_t unit_most_functions(const tapvm_unit *unit);
/* It rises whenever a function is added or relisted. */
unsigned unit_revision(const tapvm_unit *unit);

/* A value as its language formats it, printable. False if the language leaves that to its type. */
bool frame_value_text(const tapvm_frame *frame, const tapvm_value *value, char *text, size_t size);

/* What the language's `source_name` and `inlined_function` say, or NULL. */
const char *function_source_name(const tapvm_function *function);
const char *function_inlined(const tapvm_function *function, size_t index);

/* tapvm_is_heard, for the events that tracers have callbacks for. */
bool tracers_await(const tapvm_instrumenter *instrumenter, unsigned events);

/* Of a host call that a tracer is given. The view is all zero if the language gave none. */
const tapvm_runtime *hostcall_runtime(const tapvm_hostcall *call);
tapvm_guest_view hostcall_guest(const tapvm_hostcall *call);
/* Memory that lasts as long as the call, aligned like a pointer. NULL if there is none. */
void *hostcall_add_note(const tapvm_hostcall *call, const void *key, size_t size);
const void *hostcall_find_note(const tapvm_hostcall *call, const void *key);
/* The same for a whole function, from a tracer that hears its return. */
void *call_add_note(const tapvm_frame *frame, const void *key, size_t size);
const void *call_find_note(const tapvm_frame *frame, const void *key);

/* So many instructions in a row, from the one at `offset`, have each run `count` times. */
struct block_count {
    uint32_t offset, instructions;
    uint64_t count;
};

/*
 * What on_counts was given, by basic block: in no order, and whatever select_opcode says. A block
 * that a trap cut short comes again, with fewer instructions.
 */
const struct block_count *counts_by_block(const tapvm_counts *counts, size_t *length);

#endif
