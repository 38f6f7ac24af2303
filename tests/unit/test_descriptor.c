/* The descriptor: the instruction set, serialization, and the engine's switches. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include <tapvm/descriptor.h>
#include <tapvm/probe.h>

#include "tests/unit/support/wat.h"
#include "vm/state/module.h"
#include "vm/symbols/debug_info.h"

static int open_engine(void **state)
{
    assert_no_error(tapvm_engine_new(NULL, (tapvm_engine **)state));
    return 0;
}

static int close_engine(void **state)
{
    tapvm_engine_free(*state);
    return 0;
}

static tapvm_module *module_with_dwarf(tapvm_engine *engine)
{
    size_t size;
    uint8_t *bytes =
        c_bytes("__attribute__((export_name(\"f\"))) int f(void) { return 13; }", "-g", &size);
    tapvm_module *module = NULL;
    assert_no_error(tapvm_module_parse(engine, "test", bytes, size, &module));
    free(bytes);
    return module;
}

static void the_instruction_set_gives_names_numbers_immediates_and_effects(void **state)
{
    (void)state;
    size_t count;
    const tapvm_opcode *rows = tapvm_instruction_set(&count);
    const tapvm_opcode *row = rows;
    while (row < rows + count - 1 && strcmp(row->name, "memory.init") != 0)
        row++;
    assert_int_equal(row->number, 0xfc0008);
    assert_string_equal(row->immediates, "data memory");
    assert_string_equal(row->inputs, "i32 i32 i32");
    assert_string_equal(row->results, "");
    assert_int_equal(row->traits, TAPVM_TRAIT_MEMORY);
}

static void the_dump_has_a_line_for_each_instruction(void **state)
{
    (void)state;
    char *text = NULL;
    size_t size, count, lines = 0;
    FILE *stream = open_memstream(&text, &size);
    assert_no_error(tapvm_instruction_set_dump(stream));
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    tapvm_instruction_set(&count);
    assert_int_equal(lines, 1 + count);
    assert_non_null(strstr(text, "0x28       i32.load                            "
                                 "align offset            [i32] -> [i32]\n"));
    assert_int_equal(fclose(stream), 0);
    free(text);
}

static void a_serialized_module_parses_to_an_equal_one_with_the_same_lines(void **state)
{
    tapvm_module *module = module_with_dwarf(*state), *copy = NULL;
    void *bytes = NULL;
    size_t size = 0;
    assert_no_error(tapvm_module_serialize(module, &bytes, &size));
    assert_no_error(tapvm_module_parse(*state, "copy", bytes, size, &copy));
    free(bytes);
    assert_true(tapvm_module_equal(module, copy));
    tapvm_module_free(module);
    uint32_t index = wasm_find_export(copy->wasm, "f", 1)->index;
    tapvm_function *function = tapvm_unit_function(tapvm_module_unit(copy), index);
    assert_int_equal(tapvm_function_source(function, TAPVM_WHOLE_FUNCTION).line, 1);
    tapvm_module_free(copy);
}

static void modules_that_differ_in_one_constant_are_not_equal(void **state)
{
    tapvm_module *six = wat_module(*state, "(func (result i32) i32.const 6)");
    tapvm_module *seven = wat_module(*state, "(func (result i32) i32.const 7)");
    assert_false(tapvm_module_equal(six, seven));
    tapvm_module_free(six);
    tapvm_module_free(seven);
}

static size_t count_probes(tapvm_engine *engine, tapvm_standard_tag_id tag)
{
    tapvm_probe_list found = {0};
    assert_no_error(
        tapvm_probes_with_tag(tapvm_engine_instrumenter(engine), tapvm_standard_tag(tag), &found));
    free(found.items);
    return found.count;
}

static void instrumentation_tags_the_functions_that_exist_and_later_ones(void **state)
{
    tapvm_module *early = wat_module(*state, "(func) (func call 0)");
    tapvm_engine_config config = {.size = sizeof(config), .source_information = true};
    assert_no_error(tapvm_engine_update(*state, &config));
    assert_int_equal(count_probes(*state, TAPVM_TAG_FUNCTION), 0);

    config.instrumentation = true;
    assert_no_error(tapvm_engine_update(*state, &config));
    assert_int_equal(count_probes(*state, TAPVM_TAG_FUNCTION), 2);
    assert_int_equal(count_probes(*state, TAPVM_TAG_CALL), 1);

    assert_no_error(tapvm_engine_update(*state, &config));
    assert_no_error(tapvm_engine_update(*state, &(tapvm_engine_config){.size = sizeof(config)}));
    tapvm_module *late = wat_module(*state, "(func loop end)");
    assert_int_equal(count_probes(*state, TAPVM_TAG_FUNCTION), 3);
    assert_int_equal(count_probes(*state, TAPVM_TAG_LOOP), 1);
    tapvm_module_free(early);
    tapvm_module_free(late);
}

static void source_information_reads_the_modules_that_exist_and_later_ones(void **state)
{
    tapvm_module *early = module_with_dwarf(*state);
    assert_int_equal(wasm_source_units_read(early->wasm), 0);
    tapvm_engine_config config = {.size = sizeof(config), .source_information = true};
    assert_no_error(tapvm_engine_update(*state, &config));
    assert_true(wasm_source_units_read(early->wasm) > 0);
    tapvm_module *late = module_with_dwarf(*state);
    assert_int_equal(wasm_source_units_read(late->wasm), wasm_source_units_read(early->wasm));
    tapvm_module_free(early);
    tapvm_module_free(late);
}

#define WITH_ENGINE(test) cmocka_unit_test_setup_teardown(test, open_engine, close_engine)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_instruction_set_gives_names_numbers_immediates_and_effects),
        cmocka_unit_test(the_dump_has_a_line_for_each_instruction),
        WITH_ENGINE(a_serialized_module_parses_to_an_equal_one_with_the_same_lines),
        WITH_ENGINE(modules_that_differ_in_one_constant_are_not_equal),
        WITH_ENGINE(instrumentation_tags_the_functions_that_exist_and_later_ones),
        WITH_ENGINE(source_information_reads_the_modules_that_exist_and_later_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
