/*
 * On generated programs, in the interpreter: block counts are exact, and observing a program does
 * not change it. SEEDS=N tries more programs. A failure names its seed, and leaves the module in a
 * file.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tests/unit/support/comparison.h"
#include "tests/unit/support/wat.h"

#define DEFAULT_SEEDS 600
#define INTERPRETED .tiering = TAPVM_TIERING_INTERPRETED

static void block_counts_equal_instruction_events_and_outcomes_agree(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seed_count(DEFAULT_SEEDS); seed++) {
        binary program = generate_program(seed);
        struct counts blocks = {0}, events = {0};
        tapvm_tracer_options counting = counting_into(&blocks), tracing = tracing_into(&events);
        char *plain = program_outcome(&program, &(struct setup){INTERPRETED});
        expect_outcome(seed, &program, plain, "counting",
                       (struct setup){INTERPRETED, .tracer = &counting});
        expect_outcome(seed, &program, plain, "tracing",
                       (struct setup){INTERPRETED, .tracer = &tracing});
        if (report_differences(&blocks, &events))
            fail_on(seed, &program);
        free(plain);
        free(program.items);
    }
}

static void attaching_and_detaching_under_running_frames_changes_no_outcome(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seed_count(DEFAULT_SEEDS); seed++) {
        binary program = generate_program(seed);
        struct toggler toggler = {.random = seed};
        char *plain = program_outcome(&program, &(struct setup){INTERPRETED});
        expect_outcome(seed, &program, plain, "toggled",
                       (struct setup){INTERPRETED, .in_host = toggle_tracer, .data = &toggler});
        free(plain);
        free(program.items);
    }
}

static void the_programs_run_every_instruction_and_end_in_every_way(void **state)
{
    (void)state;
    static const char *const endings[] = {
        "run0\n",
        "exited with status",
        "unreachable",
        "integer divide by zero",
        "integer overflow",
        "invalid conversion to integer",
        "out of bounds memory access",
        "out of bounds table access",
        "undefined element",
        "uncaught exception",
        "null exception reference",
        "uninitialized element",
        "indirect call type mismatch",
        "null function reference",
        "null structure reference",
        "null array reference",
        "null i31 reference",
        "out of bounds array access",
        "cast failure",
    };
    bool is_seen[COUNT_OF(endings)] = {false};
    struct counts counts = {0};
    tapvm_tracer_options counting = counting_into(&counts);
    for (uint64_t seed = 0; seed < DEFAULT_SEEDS; seed++) {
        binary program = generate_program(seed);
        char *outcome =
            program_outcome(&program, &(struct setup){INTERPRETED, .tracer = &counting});
        for (size_t i = 0; i < COUNT_OF(endings); i++)
            is_seen[i] |= strstr(outcome, endings[i]) != NULL;
        free(outcome);
        free(program.items);
    }
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (!is_seen[i])
            fail_msg("no program ended with '%s'", endings[i]);
    for (size_t opcode = 0; opcode < OPCODE_COUNT; opcode++) {
        uint64_t total = 0;
        for (size_t function = 0; function < MAX_FUNCTIONS; function++)
            total += counts.executed[function][opcode];
        if (!total)
            fail_msg("no program ran %s", opcode_rows[opcode].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(block_counts_equal_instruction_events_and_outcomes_agree),
        cmocka_unit_test(attaching_and_detaching_under_running_frames_changes_no_outcome),
        cmocka_unit_test(the_programs_run_every_instruction_and_end_in_every_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
