/*
 * Random programs that are valid, end, and have one right outcome in every tier, apart from the
 * bits of the scalar NaNs among their results and globals. Between them they have every opcode.
 *
 * Each imports host.step, of type "i32 i64 -> i64". It exports its first memory, the globals "g0",
 * "g1" … and the entry points "run0", "run1" …, which take nothing and may trap.
 */
#ifndef TESTS_UNIT_SUPPORT_GENERATOR_H
#define TESTS_UNIT_SUPPORT_GENERATOR_H

#include "tests/unit/support/binary.h"

#define GENERATED_MAX_RESULTS 12

/*
 * The same seed gives the same module. The caller frees its `items`. A `nop` stands only where a
 * loop's poll has just been passed, and a `memory.grow` of 0 pages often comes just before the
 * poll.
 */
binary generate_program(uint64_t seed);

/*
 * Likewise, but of short functions that do little but load and store through their parameters. Each
 * is called once with good pointers, and once with each of them out of bounds.
 */
binary generate_accesses(uint64_t seed);

/* Likewise, but of affine loops, each called many times with other bounds and pointers. */
binary generate_loops(uint64_t seed);

/* The next number of a seeded sequence; any state will do. */
uint64_t next_random(uint64_t *state);

#endif
