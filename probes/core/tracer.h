/* A tracer, as the code that delivers its events sees it. */
#ifndef PROBES_CORE_TRACER_H
#define PROBES_CORE_TRACER_H

#include "probes/core/instrumenter.h"

/* A tracer's interests: one for each callback that it set. */
enum {
    HEARS_INSTRUCTION = 1 << 0,
    HEARS_FUNCTION_ENTRY = 1 << 1,
    HEARS_FUNCTION_RETURN = 1 << 2,
    HEARS_COUNTS = 1 << 3,
    HEARS_HOSTCALL_ENTRY = 1 << 4,
    HEARS_HOSTCALL_RETURN = 1 << 5,
    HEARS_MEMORY_GROW = 1 << 6,
    HEARS_TRAP = 1 << 7,
    HEARS_UNIT_LOAD = 1 << 8,
    HEARS_UNIT_UNLOAD = 1 << 9,
    HEARS_COMPILATION = 1 << 10,
    HEARS_FUNCTION_DROPPED = 1 << 11,
    HEARS_LOCALS_AT_RETURN = 1 << 12,
    RAISES_COUNTERS = 1 << 13,
};

/* Constant once attached. */
struct tapvm_tracer {
    struct observer observer;
    tapvm_instrumenter *instrumenter;
    tapvm_tracer_options options;
    unsigned habits;
    /* The scope in numbers, since the tracer may outlive its unit. Unit 0 means every unit. */
    uint32_t unit_number, first_function, end_function;
    uint64_t opcodes[]; /* a bit for each that it selects; its name follows */
};

static inline bool tracer_selects_opcode(const tapvm_tracer *tracer, const tapvm_opcode *opcode)
{
    size_t index = opcode_index(tracer->instrumenter, opcode);
    return tracer->opcodes[index / 64] >> (index % 64) & 1;
}

/* Under the lock: applies the engine's tracers to the unit's new functions, from `first` on. */
tapvm_error *tracers_adopt_functions(tapvm_unit *unit, uint32_t first);

/* What the function's tracers need at its instructions with this opcode. Takes no lock. */
unsigned tracers_need(tapvm_function *function, const tapvm_opcode *opcode);

void tracers_hear_load(tapvm_unit *unit, uint64_t duration_ns);
void tracers_hear_unload(tapvm_unit *unit);

#endif
