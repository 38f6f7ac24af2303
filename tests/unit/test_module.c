/* The decoder and validator: what they read, what they refuse, and how they say so. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/support/generator.h"
#include "tests/unit/support/wat.h"
#include "vm/decode/module_reading.h"
#include "vm/flow/graph.h"

#define PREAMBLE "\0asm\1\0\0\0"
#define BYTES(literal) (literal), sizeof(literal) - 1

static void expect_error(tapvm_error *error, tapvm_error_kind kind, const char *part)
{
    if (!error)
        fail_msg("accepted; expected '%s'", part);
    else if (tapvm_error_kind_of(error) != kind || !strstr(tapvm_error_message(error), part))
        fail_msg("expected '%s' (kind %d), got '%s' (kind %d)", part, kind,
                 tapvm_error_message(error), tapvm_error_kind_of(error));
    tapvm_error_free(error);
}

static tapvm_error *try_bytes(const void *bytes, size_t size)
{
    struct wasm_module *module = NULL;
    tapvm_error *error = wasm_module_parse("test", bytes, size, &module);
    wasm_module_free(module);
    return error;
}

static tapvm_error *try_text(const char *text)
{
    size_t size;
    uint8_t *bytes = wat_bytes(text, WAT_UNCHECKED, &size);
    tapvm_error *error = try_bytes(bytes, size);
    free(bytes);
    return error;
}

/* A module of `count` functions without parameters or results, which all have this body. */
static tapvm_error *try_bodies(binary *body, uint32_t count)
{
    binary module = {0}, section = {0};
    PUT_LITERAL(&module, PREAMBLE "\1\4\1\x60\0\0");
    put_unsigned(&section, count);
    for (uint32_t i = 0; i < count; i++)
        put_unsigned(&section, 0);
    put_section(&module, SECTION_FUNCTION, &section);
    put_unsigned(&section, count);
    for (uint32_t i = 0; i < count; i++) {
        put_unsigned(&section, body->count);
        put_bytes(&section, body->items, body->count);
    }
    put_section(&module, SECTION_CODE, &section);
    tapvm_error *error = try_bytes(module.items, module.count);
    free(module.items);
    free(body->items);
    return error;
}

static tapvm_error *try_code(const char *code, size_t size)
{
    binary body = {0};
    put_unsigned(&body, 0);
    put_bytes(&body, code, size);
    put_opcode(&body, OP_END);
    return try_bodies(&body, 1);
}

static void every_section_is_read_with_imports_first(void **state)
{
    (void)state;
    struct wasm_module *module =
        wat_decoded("(import \"a\" \"f\" (func (param f32))) (import \"a\" \"g\" (global i32))"
                    "(memory 1 2) (table 3 funcref) (global (mut i64) (i64.const -2))"
                    "(func $start) (start $start)"
                    "(func (export \"x\\00y\") (param i32) (result i32) (local f64 f64 externref)"
                    "  (i32.add (i32.const 1) (i32.add (i32.const 2) (local.get 0))))"
                    "(elem (global.get 0) $start) (elem funcref (ref.null func)) (data \"hi\")");
    assert_int_equal(module->function_count, 3);
    assert_int_equal(module->imported[WASM_FUNCTION], 1);
    assert_int_equal(wasm_function_signature(module, 0)->parameters[0], TAPVM_F32);
    assert_int_equal(module->memories[0].max, 2);
    assert_false(module->tables[0].limits.has_max);
    assert_int_equal(module->globals[1].initial.bits[0], (uint64_t)-2);
    assert_int_equal(module->start, 1);
    assert_int_equal(module->elements[0].offset.opcode, OP_GLOBAL_GET);
    assert_int_equal(module->elements[1].items[0].opcode, OP_REF_NULL);
    assert_int_equal(module->datas[0].mode, WASM_PASSIVE);
    assert_memory_equal(module->datas[0].bytes.data, "hi", 2);
    assert_int_equal(wasm_find_export(module, BYTES("x\0y"))->index, 2);
    assert_null(wasm_find_export(module, BYTES("x")));

    tapvm_type locals[4], expected[] = {TAPVM_I32, TAPVM_F64, TAPVM_F64, TAPVM_EXTERNREF};
    assert_int_equal(module->functions[2].local_count, 4);
    wasm_local_types(module, 2, locals);
    assert_memory_equal(locals, expected, sizeof(expected));
    assert_int_equal(module->functions[2].max_height, 3);
    wasm_module_free(module);
}

static void an_error_names_its_section_function_offset_and_instruction(void **state)
{
    (void)state;
    expect_error(try_text("(import \"a\" \"b\" (func)) (func) "
                          "(func (drop (i32.add (i32.const 1) (i64.const 2))))"),
                 TAPVM_ERROR_INVALID,
                 "section code, function 2, offset 0x28: "
                 "i32.add: type mismatch: expected i32, found i64");
    expect_error(try_text("(export \"a\" (func 4))"), TAPVM_ERROR_INVALID,
                 "section export, export 0, offset 0xe: unknown function 4");
}

/* The padding puts each fault where the validator's short cut meets it. */
static void plain_instructions_are_checked_in_long_functions_too(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"(local.get 1)", "unknown local 1"},
        {"(global.get 0)", "unknown global 0"},
        {"(local.set 0 (i64.const 0))", "expected i32, found i64"},
        {"(local.tee 0 (i64.const 0))", "expected i32, found i64"},
        {"(i32.add (i64.const 0) (i32.const 0))", "expected i32, found i64"},
        {"(i64.store (i32.const 0) (i32.const 0))", "expected i64, found i32"},
        {"(i32.const 0) (block i32.eqz)", "expected i32, found nothing"},
        {"(i32.const 0) (block local.set 0)", "expected i32, found nothing"},
        {"(i32.load16_u align=4 (i32.const 0))", "alignment"},
    };
    const char *form = "(memory 1) (func (local i32) i32.const 0 i32.const 0 drop drop %s"
                       "  f64.const 0 f64.const 0 unreachable)";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        snprintf(text, sizeof(text), form, cases[i][0]);
        expect_error(try_text(text), TAPVM_ERROR_INVALID, cases[i][1]);
    }
    expect_error(try_code(BYTES("\x41\0\x28\0\0\1\1\1\1\1\1\1\1\1\1\0")), TAPVM_ERROR_INVALID,
                 "unknown memory");
    expect_error(try_code(BYTES("\x41\0\x1a\x41\x80\x80\x80\x80\x10\1\1\1\1\1\1\1\1\0")),
                 TAPVM_ERROR_MALFORMED, "integer too large");
}

static void damaged_code_is_malformed_even_if_a_type_is_wrong_first(void **state)
{
    (void)state;
    expect_error(try_code(BYTES("\x6a\xff")), TAPVM_ERROR_MALFORMED, "illegal opcode 0xff");
}

static void other_kinds_of_file_are_named(void **state)
{
    (void)state;
    expect_error(try_bytes(NULL, 0), TAPVM_ERROR_MALFORMED, "empty");
    expect_error(try_bytes(BYTES("(module)")), TAPVM_ERROR_MALFORMED, "wat2wasm");
    expect_error(try_bytes(BYTES("\xef\xbb\xbf\r\n;; hi")), TAPVM_ERROR_MALFORMED, "text format");
    expect_error(try_bytes(BYTES("\177ELF\2\1\1\0")), TAPVM_ERROR_MALFORMED, "native");
    expect_error(try_bytes(BYTES("\x1f\x8b\x08")), TAPVM_ERROR_MALFORMED, "gunzip");
    expect_error(try_bytes(BYTES("<html>")), TAPVM_ERROR_MALFORMED, "not a WebAssembly module");
    expect_error(try_bytes(BYTES("\0asm\x0d\0\1\0")), TAPVM_ERROR_UNSUPPORTED, "component");
}

static void what_no_proposal_allows_is_not_called_unsupported(void **state)
{
    (void)state;
    expect_error(try_bytes(BYTES("\0asm\0\0\1\0")), TAPVM_ERROR_MALFORMED, "binary version");
    expect_error(try_bytes(BYTES("\0asm\1\0\0\0\x0d\0")), TAPVM_ERROR_MALFORMED, "unexpected end");
    expect_error(try_bytes(BYTES("\0asm\1\0\0\0\x0d\3\1\1\0")), TAPVM_ERROR_MALFORMED, "attribute");
    expect_error(try_bytes(BYTES("\0asm\1\0\0\0\2\5\1\0\0\4\0")), TAPVM_ERROR_MALFORMED,
                 "unexpected end");
    expect_error(try_bytes(BYTES("\0asm\1\0\0\0\5\3\1\2\0")), TAPVM_ERROR_INVALID, "maximum");
    expect_error(try_text("(global i64 (i32.add (i32.const 1) (i32.const 2)))"),
                 TAPVM_ERROR_INVALID, "expected i64, found i32");
    expect_error(try_text("(global i32 (i32.add (i32.const 1)))"), TAPVM_ERROR_INVALID,
                 "expected i32, found nothing");
}

static void a_module_has_at_most_100_memories(void **state)
{
    (void)state;
    char text[2048] = "(import \"a\" \"b\" (memory 1))", *end = text + strlen(text);
    for (int i = 1; i < WASM_MAX_MEMORIES; i++)
        end = stpcpy(end, "(memory 1)");
    assert_no_error(try_text(text));
    stpcpy(end, "(memory 1)");
    expect_error(try_text(text), TAPVM_ERROR_LIMIT, "more than 100 memories");
}

static void a_missing_proposal_is_named(void **state)
{
    (void)state;
    expect_error(try_bytes(BYTES("\0asm\1\0\0\0\5\4\1\x08\1\0")), TAPVM_ERROR_UNSUPPORTED,
                 "custom page sizes");
}

static void a_file_cut_inside_any_section_is_called_truncated(void **state)
{
    (void)state;
    binary program = generate_program(1);
    struct wasm_module *module = NULL;
    assert_no_error(wasm_module_parse("test", program.items, program.count, &module));
    struct reader reader = reader_at(module, WASM_PREAMBLE_BYTES);
    struct section section;
    for (uint32_t start = WASM_PREAMBLE_BYTES; read_section(&reader, &section);
         start = reader_offset(&reader)) {
        for (uint32_t size = start + 1; size < reader_offset(&reader); size++) {
            char expected[80];
            snprintf(expected, sizeof(expected), "section %s, offset 0x%x: the file is truncated",
                     section_name(section.id), size);
            expect_error(try_bytes(program.items, size), TAPVM_ERROR_MALFORMED, expected);
        }
    }
    wasm_module_free(module);
    free(program.items);
}

static void expect_whole_graphs(const struct wasm_module *module)
{
    for (uint32_t i = module->imported[WASM_FUNCTION]; i < module->function_count; i++) {
        struct flow_graph graph;
        assert_true(flow_graph_build(module, i, &graph));
        const struct wasm_step *last = &graph.steps[graph.step_count - 1];
        assert_true(last->ends_block);
        assert_int_equal(last->instruction.next_offset, module->functions[i].end_offset);
        assert_true(last->counter < (i + 1 < module->function_count
                                         ? module->functions[i + 1].first_counter
                                         : module->counter_count));
        flow_graph_free(&graph);
    }
}

static void a_module_with_a_changed_byte_is_refused_or_fit_to_read(void **state)
{
    (void)state;
    unsigned accepted = 0, refused = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        binary program = generate_program(seed);
        uint64_t random = seed;
        for (int round = 0; round < 100; round++) {
            uint8_t *byte = &program.items[next_random(&random) % program.count];
            uint8_t original = *byte;
            *byte = (uint8_t)next_random(&random);
            struct wasm_module *module = NULL;
            tapvm_error_free(wasm_module_parse("test", program.items, program.count, &module));
            if (module)
                expect_whole_graphs(module);
            ++*(module ? &accepted : &refused);
            wasm_module_free(module);
            *byte = original;
        }
        free(program.items);
    }
    assert_true(accepted > 100 && refused > 100);
}

/* Blocks nested that deep, and in the innermost a br_table with a label for each. */
static tapvm_error *try_nesting(uint32_t depth)
{
    binary body = {0};
    put_unsigned(&body, 0);
    for (uint32_t i = 0; i < depth; i++)
        PUT_LITERAL(&body, "\x02\x40");
    put_i32(&body, 0);
    put_indexed(&body, OP_BR_TABLE, depth);
    for (uint32_t i = 0; i <= depth; i++)
        put_unsigned(&body, i);
    for (uint32_t i = 0; i <= depth; i++)
        put_opcode(&body, OP_END);
    return try_bodies(&body, 1);
}

static tapvm_error *try_height(uint32_t height)
{
    binary body = {0};
    put_unsigned(&body, 0);
    for (uint32_t i = 0; i < height; i++)
        put_i32(&body, 0);
    put_opcode(&body, OP_RETURN);
    put_opcode(&body, OP_END);
    return try_bodies(&body, 1);
}

static tapvm_error *try_locals(uint32_t count, uint32_t function_count)
{
    binary body = {0};
    put_unsigned(&body, 1);
    put_unsigned(&body, count);
    put_type(&body, TAPVM_I64);
    put_opcode(&body, OP_END);
    return try_bodies(&body, function_count);
}

static tapvm_error *try_body_size(uint32_t size)
{
    char *code = malloc(size);
    assert_non_null(code);
    memset(code, (int)opcode_rows[OP_NOP].number, size);
    tapvm_error *error = try_code(code, size - 2);
    free(code);
    return error;
}

static void each_limit_is_reached_and_one_more_is_refused(void **state)
{
    (void)state;
    assert_no_error(try_nesting(WASM_MAX_NESTING));
    expect_error(try_nesting(WASM_MAX_NESTING + 1), TAPVM_ERROR_LIMIT, "nest");
    assert_no_error(try_height(WASM_MAX_HEIGHT));
    expect_error(try_height(WASM_MAX_HEIGHT + 1), TAPVM_ERROR_LIMIT, "operand stack");
    assert_no_error(try_locals(WASM_MAX_LOCALS, WASM_MAX_MODULE_LOCALS / WASM_MAX_LOCALS));
    expect_error(try_locals(WASM_MAX_LOCALS + 1, 1), TAPVM_ERROR_LIMIT, "locals");
    expect_error(try_locals(WASM_MAX_LOCALS, WASM_MAX_MODULE_LOCALS / WASM_MAX_LOCALS + 1),
                 TAPVM_ERROR_LIMIT, "locals in all functions");
    assert_no_error(try_locals(0, WASM_MAX_ITEMS));
    expect_error(try_locals(0, WASM_MAX_ITEMS + 1), TAPVM_ERROR_LIMIT, "functions");
    assert_no_error(try_body_size(WASM_MAX_BODY_BYTES));
    expect_error(try_body_size(WASM_MAX_BODY_BYTES + 1), TAPVM_ERROR_LIMIT, "8 MiB");
}

static void a_count_that_its_section_cannot_hold_is_refused(void **state)
{
    (void)state;
    expect_error(try_bytes(BYTES(PREAMBLE "\1\5\xff\xff\xff\xff\x0f")), TAPVM_ERROR_MALFORMED,
                 "4294967295 types cannot fit");
    expect_error(try_code(BYTES("\x41\0\x0e\xff\xff\xff\xff\x0f\0")), TAPVM_ERROR_MALFORMED,
                 "unexpected end");
}

static tapvm_error *load_descriptor(int file, struct wasm_module **module)
{
    char path[32];
    snprintf(path, sizeof(path), "/dev/fd/%d", file);
    return wasm_module_load(path, module);
}

static void a_loaded_module_outlives_changes_to_its_file(void **state)
{
    (void)state;
    binary program = generate_program(2);
    int file = memfd_create("module", MFD_CLOEXEC);
    assert_int_equal(write(file, program.items, program.count), program.count);
    struct wasm_module *module = NULL;
    assert_no_error(load_descriptor(file, &module));
    assert_int_equal(ftruncate(file, 0), 0);
    assert_memory_equal(module->bytes.data, program.items, program.count);
    wasm_module_free(module);

    assert_int_equal(ftruncate(file, (off_t)WASM_MAX_MODULE_BYTES + 1), 0);
    expect_error(load_descriptor(file, &module), TAPVM_ERROR_LIMIT, "larger than 1024 MiB");
    close(file);
    free(program.items);
}

static void a_path_that_is_no_module_is_named_with_the_cause(void **state)
{
    (void)state;
    struct wasm_module *module = NULL;
    expect_error(wasm_module_load("/", &module), TAPVM_ERROR_SYSTEM, "/: this is a directory");
    expect_error(wasm_module_load("/no\nsuch", &module), TAPVM_ERROR_SYSTEM,
                 "/no\\x0asuch: cannot open it: No such file");
    expect_error(wasm_module_load("/dev/zero", &module), TAPVM_ERROR_MALFORMED,
                 "not a WebAssembly module");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_section_is_read_with_imports_first),
        cmocka_unit_test(an_error_names_its_section_function_offset_and_instruction),
        cmocka_unit_test(plain_instructions_are_checked_in_long_functions_too),
        cmocka_unit_test(damaged_code_is_malformed_even_if_a_type_is_wrong_first),
        cmocka_unit_test(other_kinds_of_file_are_named),
        cmocka_unit_test(a_missing_proposal_is_named),
        cmocka_unit_test(what_no_proposal_allows_is_not_called_unsupported),
        cmocka_unit_test(a_module_has_at_most_100_memories),
        cmocka_unit_test(a_file_cut_inside_any_section_is_called_truncated),
        cmocka_unit_test(a_module_with_a_changed_byte_is_refused_or_fit_to_read),
        cmocka_unit_test(each_limit_is_reached_and_one_more_is_refused),
        cmocka_unit_test(a_count_that_its_section_cannot_hold_is_refused),
        cmocka_unit_test(a_loaded_module_outlives_changes_to_its_file),
        cmocka_unit_test(a_path_that_is_no_module_is_named_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
