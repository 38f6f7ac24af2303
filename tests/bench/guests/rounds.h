/* What a benchmark guest provides to the main loop in rounds.c, and what all guests share. */
#ifndef BENCH_ROUNDS_H
#define BENCH_ROUNDS_H

#include <stddef.h>
#include <stdint.h>

/* Builds the guest's input. It runs once, and is not timed. */
void prepare(void);

/* Does one small unit of work. The checksum that it returns depends on the seed alone. */
uint64_t run_unit(uint32_t seed);

/* Zeroed memory; exits when there is none. */
void *allocate(size_t count, size_t size);

_Noreturn void fail(const char *message);

static inline uint32_t next_random(uint32_t *state)
{
    *state = *state * 1664525u + 1013904223u;
    return (*state ^ *state >> 15) * 0x2c1b3c6du >> 8;
}

static inline uint64_t mix(uint64_t checksum, uint64_t value)
{
    checksum = (checksum ^ value) * 0x9e3779b97f4a7c15u;
    return checksum ^ checksum >> 32;
}

/* One after another, unless the guest is linked with threads/pool.c. Returns their checksum. */
uint64_t run_units(uint32_t units);

#endif
