/* The opcode table, decoded instructions, and where counted blocks end. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "probes/base/array.h"
#include "tests/unit/support/wat.h"
#include "vm/decode/module_reading.h"
#include "vm/flow/graph.h"

/* The last function of a module. */
struct outline {
    struct wasm_module *module;
    struct flow_graph graph;
};

static struct outline outline_of(const char *form, const char *part)
{
    char text[512];
    snprintf(text, sizeof(text), form, part);
    struct outline outline = {.module = wat_decoded(text)};
    assert_true(
        flow_graph_build(outline.module, outline.module->function_count - 1, &outline.graph));
    return outline;
}

static void outline_free(struct outline *outline)
{
    flow_graph_free(&outline->graph);
    wasm_module_free(outline->module);
}

/* wabt is the witness: it must agree on each row's name, number and types. */
static void each_plain_operator_agrees_with_wabt(void **state)
{
    (void)state;
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    assert_non_null(stream);
    ARRAY(enum opcode) written = {0};
    fputs("(memory 1)", stream);
    for (enum opcode opcode = 0; opcode < OPCODE_COUNT; opcode++) {
        const tapvm_opcode *row = &opcode_rows[opcode];
        const struct opcode_effect *effect = &opcode_effects[opcode];
        assert_true(opcode == 0 || row->number > row[-1].number);
        unsigned lanes = opcode_lane_count(effect);
        bool is_relaxed = strstr(row->name, ".relaxed_"); /* wabt has older names for some */
        if (!effect->is_fixed || opcode_is_on_objects(opcode) || opcode_is_wide(opcode) ||
            is_relaxed || (effect->immediates != IMMEDIATE_NONE && !effect->access_bytes && !lanes))
            continue;
        fprintf(stream, "(func (param %s) (result %s)", row->inputs, row->results);
        for (unsigned i = 0; i < effect->input_count; i++)
            fprintf(stream, " local.get %u", i);
        fprintf(stream, lanes ? " %s %u)" : " %s)", row->name, lanes - 1);
        assert_true(ARRAY_PUSH(&written, opcode));
    }
    assert_int_equal(fclose(stream), 0);

    struct wasm_module *module = wat_decoded(text);
    for (uint32_t i = 0; i < written.count; i++) {
        const struct opcode_effect *effect = &opcode_effects[written.items[i]];
        struct wasm_instruction instruction;
        wasm_decode(module, module->functions[i].code_offset + 2 * effect->input_count,
                    &instruction);
        assert_int_equal(instruction.opcode, written.items[i]);
        if (effect->access_bytes)
            assert_int_equal(1 << instruction.memory.align_log2, effect->access_bytes);
    }
    wasm_module_free(module);
    free(written.items);
    free(text);
}

static void blocks_end_where_control_can_leave_or_arrive(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"block loop nop end end", "block loop nop end end end |"},
        {"loop br 0 end", "loop | br | end end |"},
        {"block br 0 nop end", "block br | nop end | end |"},
        {"i32.const 0 if nop else nop end", "i32.const if | nop else | nop end | end |"},
        {"call 0 return unreachable", "call | return | unreachable | end |"},
        {"block block loop i32.const 0 br_table 0 2 end end end",
         "block block loop | i32.const br_table | end end end | end |"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outline outline = outline_of("(func) (func %s)", cases[i][0]);
        char text[256] = "", *end = text;
        uint32_t counter = outline.module->functions[1].first_counter;
        for (const struct wasm_step *step = outline.graph.steps;
             step < outline.graph.steps + outline.graph.step_count; step++) {
            end = stpcpy(stpcpy(end, " "), opcode_rows[step->instruction.opcode].name);
            end = stpcpy(end, step->ends_block ? " |" : "");
            assert_int_equal(step->counter, counter);
            counter += step->ends_block;
        }
        assert_string_equal(text + 1, cases[i][1]);
        outline_free(&outline);
    }
}

/* The instruction under test is the second one. Dead code needs no operands. */
static const char one_instruction[] =
    "(type (func (param i32 f32 f32) (result i32 i64))) (memory 1) (data \"\")"
    "(table 1 funcref) (table 1 funcref) (elem func) (elem func) (elem func)"
    "(func (type 0) unreachable %s unreachable)";

static void calls_and_branches_take_the_values_that_they_carry(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        unsigned inputs, results;
    } cases[] = {
        {"call 0", 3, 2},     {"call_indirect (type 0)", 4, 2},
        {"br 0", 2, 0},       {"br_if 0", 3, 2},
        {"br_table 0", 3, 0}, {"return", 2, 0},
        {"if end", 1, 0},     {"block end", 0, 0},
        {"select", 3, 1},     {"table.grow 0", 2, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outline outline = outline_of(one_instruction, cases[i].text);
        tapvm_instruction described = wasm_step_describe(outline.module, &outline.graph.steps[1]);
        assert_int_equal(described.input_count, cases[i].inputs);
        assert_int_equal(described.result_count, cases[i].results);
        outline_free(&outline);
    }
}

static void immediates_read_as_the_text_format_wrote_them(void **state)
{
    (void)state;
    static const struct {
        const char *name, *immediates, *rest;
        uint32_t count;
        uint64_t raw[3];
    } cases[] = {
        {"i32.const", "-1", "", 1, {UINT32_MAX}},
        {"i64.const", "-9223372036854775808", "", 1, {UINT64_C(1) << 63}},
        {"f32.const", "0.1", "", 1, {0x3dcccccd}},
        {"i64.load", "", "", 2, {3, 0}},
        {"i64.load", "offset=4294967295 align=2", "", 2, {1, UINT32_MAX}},
        {"block", "(result f64)", "unreachable end", 1, {(uint64_t)-4}},
        {"loop", "(type 0)", "unreachable end", 1, {0}},
        {"br_table", "0 0 0", "", 2, {2, 0}},
        {"call_indirect", "1 (type 0)", "", 2, {0, 1}},
        {"select", "(result funcref)", "", 1, {0x70}},
        {"ref.null", "extern", "", 1, {0x6f}},
        {"table.init", "1 2", "", 2, {2, 1}},
        {"table.copy", "1 0", "", 2, {1, 0}},
        {"memory.init", "0", "", 2, {0, 0}},
        {"memory.copy", "", "", 2, {0, 0}},
        {"v128.const",
         "i32x4 0x00000001 0x00000000 0x00000002 0x80000000",
         "",
         2,
         {1, 0x8000000000000002}},
        {"i8x16.shuffle", "31 1 0 0 0 0 0 0 16 0 0 0 0 0 0 0", "", 2, {0x011f, 16}},
        {"i16x8.extract_lane_u", "7", "", 1, {7}},
        {"v128.store32_lane", "offset=8 align=1 3", "", 3, {0, 8, 3}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        snprintf(text, sizeof(text), "%s %s %s", cases[i].name, cases[i].immediates, cases[i].rest);
        struct outline outline = outline_of(one_instruction, text);
        wasm_format_immediates(outline.module, &outline.graph.steps[1].instruction, text,
                               sizeof(text));
        assert_string_equal(text, cases[i].immediates);
        tapvm_instruction described = wasm_step_describe(outline.module, &outline.graph.steps[1]);
        assert_string_equal(described.opcode->name, cases[i].name);
        assert_int_equal(described.immediate_count, cases[i].count);
        assert_memory_equal(described.immediates, cases[i].raw, sizeof(cases[i].raw));
        outline_free(&outline);
    }
}

static void immediates_that_do_not_fit_are_cut_with_a_mark(void **state)
{
    (void)state;
    struct outline outline = outline_of(one_instruction, "br_table 0 0 0 0");
    static const char *const by_size[] = {"",     "0",     "0 ",     "...",
                                          "0...", "0 ...", "0 0...", "0 0 0 0"};
    for (size_t size = 1; size <= COUNT_OF(by_size); size++) {
        char text[COUNT_OF(by_size)];
        wasm_format_immediates(outline.module, &outline.graph.steps[1].instruction, text, size);
        assert_string_equal(text, by_size[size - 1]);
    }
    outline_free(&outline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_plain_operator_agrees_with_wabt),
        cmocka_unit_test(blocks_end_where_control_can_leave_or_arrive),
        cmocka_unit_test(calls_and_branches_take_the_values_that_they_carry),
        cmocka_unit_test(immediates_read_as_the_text_format_wrote_them),
        cmocka_unit_test(immediates_that_do_not_fit_are_cut_with_a_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
