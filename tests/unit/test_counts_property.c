/*
 * On generated programs: block counts are exact, and observing a program does not change it.
 * SEEDS=N tries more programs. A failure names its seed, and leaves the module in a file.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/support/outcome.h"
#include "tests/unit/support/wat.h"

#define DEFAULT_SEEDS 600
#define MAX_FUNCTIONS 16

struct counts {
    uint64_t calls[MAX_FUNCTIONS];
    uint64_t executed[MAX_FUNCTIONS][OPCODE_COUNT];
};

static uint64_t seed_count(void)
{
    const char *text = getenv("SEEDS");
    uint64_t asked = text ? strtoull(text, NULL, 10) : 0;
    return asked > DEFAULT_SEEDS ? asked : DEFAULT_SEEDS;
}

static uint32_t index_of(const tapvm_function *function)
{
    uint32_t index = (uint32_t)tapvm_function_id(function);
    assert_in_range(index, 0, MAX_FUNCTIONS - 1);
    return index;
}

static void add_block_counts(void *data, const tapvm_counts *batch)
{
    struct counts *counts = data;
    uint32_t function = index_of(batch->function);
    counts->calls[function] += batch->calls;
    for (size_t i = 0; i < batch->opcode_count; i++)
        counts->executed[function][batch->opcodes[i].opcode - opcode_rows] +=
            batch->opcodes[i].count;
}

static void add_instruction(void *data, const tapvm_frame *frame)
{
    struct counts *counts = data;
    const tapvm_opcode *opcode = tapvm_frame_instruction(frame)->opcode;
    counts->executed[index_of(tapvm_frame_function(frame))][opcode - opcode_rows]++;
}

static void add_call(void *data, const tapvm_frame *frame)
{
    struct counts *counts = data;
    counts->calls[index_of(tapvm_frame_function(frame))]++;
}

static tapvm_tracer_options counting_into(struct counts *counts)
{
    return (tapvm_tracer_options){
        .size = sizeof(tapvm_tracer_options), .data = counts, .on_counts = add_block_counts};
}

static tapvm_tracer_options tracing_into(struct counts *counts)
{
    return (tapvm_tracer_options){.size = sizeof(tapvm_tracer_options),
                                  .data = counts,
                                  .on_instruction = add_instruction,
                                  .on_function_entry = add_call};
}

static void fail_on(uint64_t seed, const binary *program)
{
    char path[] = "/tmp/tapvm-generated-XXXXXX.wasm";
    int file = mkstemps(path, (int)strlen(".wasm"));
    assert_int_equal(write(file, program->items, program->count), program->count);
    close(file);
    fail_msg("seed %llu, kept in %s", (unsigned long long)seed, path);
}

static void expect_outcome(uint64_t seed, const binary *program, const char *plain,
                           const char *label, struct setup setup)
{
    char *outcome = program_outcome(program, &setup);
    bool is_same = strcmp(outcome, plain) == 0;
    if (!is_same)
        print_error("plain:\n%s%s:\n%s", plain, label, outcome);
    free(outcome);
    if (!is_same)
        fail_on(seed, program);
}

static bool report_differences(const struct counts *blocks, const struct counts *events)
{
    for (size_t function = 0; function < MAX_FUNCTIONS; function++) {
        if (blocks->calls[function] != events->calls[function])
            print_error("func[%zu]: %zu calls counted, %zu seen\n", function,
                        blocks->calls[function], events->calls[function]);
        for (size_t opcode = 0; opcode < OPCODE_COUNT; opcode++)
            if (blocks->executed[function][opcode] != events->executed[function][opcode])
                print_error("func[%zu] %s: %zu counted, %zu seen\n", function,
                            opcode_rows[opcode].name, blocks->executed[function][opcode],
                            events->executed[function][opcode]);
    }
    return memcmp(blocks, events, sizeof(*blocks)) != 0;
}

static void block_counts_equal_instruction_events_and_outcomes_agree(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        binary program = generate_program(seed);
        struct counts blocks = {0}, events = {0};
        tapvm_tracer_options counting = counting_into(&blocks), tracing = tracing_into(&events);
        char *plain = program_outcome(&program, &(struct setup){0});
        expect_outcome(seed, &program, plain, "counting", (struct setup){.tracer = &counting});
        expect_outcome(seed, &program, plain, "tracing", (struct setup){.tracer = &tracing});
        if (report_differences(&blocks, &events))
            fail_on(seed, &program);
        free(plain);
        free(program.items);
    }
}

struct toggler {
    uint64_t random;
    tapvm_tracer *tracer; /* one that is left attached ends with its engine */
    struct counts ignored;
};

static void toggle_tracer(void *data, tapvm_instrumenter *instrumenter)
{
    struct toggler *toggler = data;
    if (toggler->tracer) {
        tapvm_tracer_detach(toggler->tracer);
        toggler->tracer = NULL;
        return;
    }
    tapvm_tracer_options options = next_random(&toggler->random) % 2
                                       ? counting_into(&toggler->ignored)
                                       : tracing_into(&toggler->ignored);
    assert_no_error(tapvm_tracer_attach(instrumenter, &options, &toggler->tracer));
}

static void attaching_and_detaching_under_running_frames_changes_no_outcome(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        binary program = generate_program(seed);
        struct toggler toggler = {.random = seed};
        char *plain = program_outcome(&program, &(struct setup){0});
        expect_outcome(seed, &program, plain, "toggled",
                       (struct setup){.in_host = toggle_tracer, .data = &toggler});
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
        "uninitialized element",
        "indirect call type mismatch",
    };
    bool is_seen[COUNT_OF(endings)] = {false};
    struct counts counts = {0};
    tapvm_tracer_options counting = counting_into(&counts);
    for (uint64_t seed = 0; seed < DEFAULT_SEEDS; seed++) {
        binary program = generate_program(seed);
        char *outcome = program_outcome(&program, &(struct setup){.tracer = &counting});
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
