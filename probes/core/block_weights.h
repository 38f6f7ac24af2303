/* What each of a function's counters is worth in instructions, for a total with no collection. */
#ifndef PROBES_CORE_BLOCK_WEIGHTS_H
#define PROBES_CORE_BLOCK_WEIGHTS_H

#include <tapvm/code.h>

/*
 * Adds the instructions that the unit's two arrays hold. They must have counted
 * whole calls only. It takes no lock. False without memory.
 */
bool block_weights_add(tapvm_unit *unit, const uint64_t *interpreted, const uint64_t *compiled,
                       uint64_t *instructions);

/* Whether such arrays surely hold nothing for a function. */
bool block_weights_rule_out(tapvm_function *function, const uint64_t *interpreted,
                            const uint64_t *compiled);

#endif
