/* Counts what generated programs run, and fails a test where two runs differ. */
#include "tests/unit/support/comparison.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/support/wat.h"

uint64_t seed_count(uint64_t least)
{
    const char *text = getenv("SEEDS");
    uint64_t asked = text ? strtoull(text, NULL, 10) : 0;
    return asked > least ? asked : least;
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
    for (size_t i = 0; i < batch->opcode_count; i++) {
        assert_in_range(batch->opcodes[i].count, 1, INT64_MAX); /* or it has fallen */
        counts->executed[function][batch->opcodes[i].opcode - opcode_rows] +=
            batch->opcodes[i].count;
    }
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

tapvm_tracer_options counting_into(struct counts *counts)
{
    return (tapvm_tracer_options){
        .size = sizeof(tapvm_tracer_options), .data = counts, .on_counts = add_block_counts};
}

tapvm_tracer_options tracing_into(struct counts *counts)
{
    return (tapvm_tracer_options){.size = sizeof(tapvm_tracer_options),
                                  .data = counts,
                                  .on_instruction = add_instruction,
                                  .on_function_entry = add_call};
}

void fail_on(uint64_t seed, const binary *program)
{
    char path[] = "/tmp/tapvm-generated-XXXXXX.wasm";
    int file = mkstemps(path, (int)strlen(".wasm"));
    assert_int_equal(write(file, program->items, program->count), program->count);
    close(file);
    fail_msg("seed %llu, kept in %s", (unsigned long long)seed, path);
}

/* cmocka cuts a message short, so whole outcomes might not show where they differ. */
static void print_first_difference(const char *plain, const char *label, const char *outcome)
{
    size_t line = 0;
    for (size_t at = 0; plain[at] && plain[at] == outcome[at]; at++)
        if (plain[at] == '\n')
            line = at + 1;
    print_error("plain: %.*s\n", (int)strcspn(plain + line, "\n"), plain + line);
    print_error("%s: %.*s\n", label, (int)strcspn(outcome + line, "\n"), outcome + line);
}

void expect_outcome(uint64_t seed, const binary *program, const char *plain, const char *label,
                    struct setup setup)
{
    char *outcome = program_outcome(program, &setup);
    bool is_same = strcmp(outcome, plain) == 0;
    if (!is_same)
        print_first_difference(plain, label, outcome);
    free(outcome);
    if (!is_same)
        fail_on(seed, program);
}

bool report_differences(const struct counts *expected, const struct counts *actual)
{
    for (size_t function = 0; function < MAX_FUNCTIONS; function++) {
        if (expected->calls[function] != actual->calls[function])
            print_error("func[%zu]: %zu calls expected, %zu found\n", function,
                        expected->calls[function], actual->calls[function]);
        for (size_t opcode = 0; opcode < OPCODE_COUNT; opcode++)
            if (expected->executed[function][opcode] != actual->executed[function][opcode])
                print_error("func[%zu] %s: %zu expected, %zu found\n", function,
                            opcode_rows[opcode].name, expected->executed[function][opcode],
                            actual->executed[function][opcode]);
    }
    return memcmp(expected, actual, sizeof(*expected)) != 0;
}

void toggle_tracer(void *data, tapvm_instrumenter *instrumenter)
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
