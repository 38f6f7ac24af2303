/* What the rest of probes/ may ask an instrumenter, beyond the public headers. Any thread. */
#ifndef PROBES_CORE_INSTRUMENTER_QUERIES_H
#define PROBES_CORE_INSTRUMENTER_QUERIES_H

#include "probes/core/runtime_hooks.h"

const tapvm_language *instrumenter_language(const tapvm_instrumenter *instrumenter);
/* NULL when the language gave none. */
const struct runtime_hooks *instrumenter_hooks(const tapvm_instrumenter *instrumenter);
void *instrumenter_engine(const tapvm_instrumenter *instrumenter);

/*
 * Calls `visit` for each unit in order of loading, until it returns false. No lock is held
 * meanwhile, but unloading that unit waits for the visit to end.
 */
void instrumenter_visit_units(tapvm_instrumenter *instrumenter,
                              bool (*visit)(void *data, tapvm_unit *unit), void *data);

tapvm_instrumenter *unit_instrumenter(const tapvm_unit *unit);
/* The `data` and `bytes` that it was loaded with. */
void *unit_data(const tapvm_unit *unit);
uint64_t unit_bytes(const tapvm_unit *unit);
/* The high 32 bits of its functions' ids. */
uint32_t unit_number(const tapvm_unit *unit);

/* What the language's `source_name` and `inlined_function` say, or NULL. */
const char *function_source_name(const tapvm_function *function);
const char *function_inlined(const tapvm_function *function, size_t index);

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
