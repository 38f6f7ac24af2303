/* What the tests on generated programs share: observers, and ways to compare two runs. */
#ifndef TESTS_UNIT_SUPPORT_COMPARISON_H
#define TESTS_UNIT_SUPPORT_COMPARISON_H

#include "tests/unit/support/outcome.h"

#define MAX_FUNCTIONS 16

struct counts {
    uint64_t calls[MAX_FUNCTIONS];
    uint64_t executed[MAX_FUNCTIONS][OPCODE_COUNT];
};

/* SEEDS=N in the environment asks for more. */
uint64_t seed_count(uint64_t least);

/* Tracers that fill `counts`: from block counters, and from an event for each instruction. */
tapvm_tracer_options counting_into(struct counts *counts);
tapvm_tracer_options tracing_into(struct counts *counts);

/* Prints them. False if there is none. */
bool report_differences(const struct counts *expected, const struct counts *actual);

/* Fails the test, names the seed, and leaves the module in a file. */
void fail_on(uint64_t seed, const binary *program);

/* Runs the program under `setup`, and fails unless its outcome is `plain`. */
void expect_outcome(uint64_t seed, const binary *program, const char *plain, const char *label,
                    struct setup setup);

struct toggler {
    uint64_t random;
    tapvm_tracer *tracer; /* one that is left attached ends with its engine */
    struct counts ignored;
};

/* A set-up's in_host, with a toggler as its data: attaches one of those tracers, or detaches it. */
void toggle_tracer(void *data, tapvm_instrumenter *instrumenter);

#endif
