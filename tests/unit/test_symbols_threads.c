/* Names, demangling and source lines, from sound and damaged sections and from several threads. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/support/generator.h"
#include "tests/unit/support/wat.h"
#include "vm/decode/module_reading.h"
#include "vm/module/instruction.h"
#include "vm/symbols/debug_info.h"
#include "vm/symbols/demangle.h"

#define THREADS 4

static void expect_name(const struct wasm_module *module, uint32_t function, const char *expected)
{
    char *name = wasm_function_name(module, function);
    assert_string_equal(name, expected);
    free(name);
}

static void a_function_has_its_own_name_else_an_export_name_else_its_index(void **state)
{
    (void)state;
    struct wasm_module *module =
        wat_decoded("(module $app (import \"a\" \"b\" (func)) (func $own (export \"other\"))"
                    "  (func (export \"\") (export \"line\\n\") (export \"later\")) (func))");
    assert_string_equal(wasm_module_name(module), "app");
    expect_name(module, 0, "func[0]");
    expect_name(module, 1, "own");
    expect_name(module, 2, "line\\x0a");
    expect_name(module, 3, "func[3]");
    assert_null(wasm_source(module, 1, TAPVM_WHOLE_FUNCTION).file);
    assert_null(wasm_function_language(module, 0));
    wasm_module_free(module);
}

static void a_damaged_name_section_keeps_the_names_before_the_damage(void **state)
{
    (void)state;
    binary bytes = {0}, names = {0}, functions = {0};
    bytes.items = wat_bytes("(func) (func)", WAT_NO_NAMES, &bytes.count);
    bytes.capacity = bytes.count;
    PUT_LITERAL(&functions, "\x7f"
                            "\x63\1x"
                            "\0\3a\xff\0"
                            "\1\x7fz");
    put_name(&names, "name");
    put_byte(&names, 1);
    put_sized(&names, &functions);
    put_section(&bytes, SECTION_CUSTOM, &names);
    struct wasm_module *module = NULL;
    assert_no_error(wasm_module_parse("file\033.wasm", bytes.items, bytes.count, &module));
    assert_string_equal(wasm_module_name(module), "file\\x1b.wasm");
    expect_name(module, 0, "a\\xff\\x00");
    expect_name(module, 1, "func[1]");
    wasm_module_free(module);
    free(bytes.items);
}

static void expect_demangled(const char *symbol, const char *expected)
{
    char *name = demangle(symbol, strlen(symbol));
    assert_string_equal(name, expected);
    free(name);
}

static void cxx_and_rust_symbols_are_demangled_without_hashes(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"main", "main"},
        {"_Zebra", "_Zebra"},
        {"_Run", "_Run"},
        {"_ZN5shape3BoxC2Eii", "shape::Box::Box(int, int)"},
        {"_Z3sumIJilEEvDpT_", "void sum<int, long>(int, long)"},
        {"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()(int) const"},
        {"_ZN3app5parse17h0123456789abcdefE", "app::parse"},
        {"_ZN3app5parse17h0123456789abcdefE.llvm.12", "app::parse"},
        {"_RNvNtCs1234_3app4json5parse", "app::json::parse"},
        {"_RNvCs1FGab_3app8DGram_in", "app::DGram_in"},
        /* As wasm-ld and wasm-bindgen leave them. */
        {"app::Stack$LT$T$GT$::push::h0123456789abcdef", "app::Stack<T>::push"},
        {"app::parse::h0123456789abcdef (.llvm.12)", "app::parse"},
        {"<app::A as app::B>::go::h0123456789abcdef", "<app::A as app::B>::go"},
        {"app::hash", "app::hash"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_demangled(cases[i][0], cases[i][1]);
}

/* Each level is a function type that takes the level below twice, once by reference to it. */
static void write_doubling_type(char *out, const char *prefix)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    const int levels = 60;
    out = stpcpy(out, prefix);
    for (int i = 0; i < levels; i++)
        out = stpcpy(out, "Fv");
    out = stpcpy(out, "PPi");
    for (int i = 0; i < levels; i++)
        out = stpcpy(out, (char[]){'S', digits[i / 36], digits[i % 36], '_', 'E', '\0'});
}

static void a_symbol_that_would_take_for_ever_stays_as_it_is(void **state)
{
    (void)state;
    char symbol[DEMANGLE_MAX_SYMBOL_BYTES];
    write_doubling_type(symbol, "_Z1f");
    expect_demangled(symbol, symbol);
    write_doubling_type(symbol, "_Z1fDp");
    expect_demangled(symbol, symbol);
    /* Far too many lifetimes, printed and then in a part that is not. */
    expect_demangled("_RINvC1a1fFGzzzzzzzzzz_EuE", "_RINvC1a1fFGzzzzzzzzzz_EuE");
    expect_demangled("_RNvC1a1fINvC1a1fFGzzzzzzzzzz_EuE", "_RNvC1a1fINvC1a1fFGzzzzzzzzzz_EuE");
}

/* Two compilation units: this one, and the C library's strlen. */
static const char guest[] = "#line 10 \"/src/app.c\"\n"
                            "unsigned long strlen(const char *);\n"
                            "__attribute__((export_name(\"ratio\"))) int ratio(int a, int b) {\n"
                            "    return a / b;\n"
                            "}\n"
                            "int dropped(void) { return 1; }\n"
                            "__attribute__((export_name(\"length\"))) int length(const char *text) "
                            "{ return strlen(text); }\n";

static uint32_t exported(const struct wasm_module *module, const char *name)
{
    const struct wasm_export *export = wasm_find_export(module, name, strlen(name));
    assert_non_null(export);
    return export->index;
}

static struct wasm_module *compile_guest(const char *debug_flag)
{
    size_t size;
    uint8_t *bytes = c_bytes(guest, debug_flag, &size);
    struct wasm_module *module = NULL;
    assert_no_error(wasm_module_parse("test", bytes, size, &module));
    free(bytes);
    return module;
}

static tapvm_source source_of_division(const struct wasm_module *module, uint32_t function)
{
    struct wasm_instruction instruction = {.next_offset = module->functions[function].code_offset};
    while (instruction.opcode != OP_I32_DIV_S && instruction.opcode != OP_END)
        wasm_decode(module, instruction.next_offset, &instruction);
    return wasm_source(module, function, instruction.offset);
}

static void dwarf_4_and_5_give_the_file_line_column_and_language(void **state)
{
    (void)state;
    static const char *const flags[] = {"-gdwarf-4", "-gdwarf-5"};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        struct wasm_module *module = compile_guest(flags[i]);
        uint32_t ratio = exported(module, "ratio");
        tapvm_source division = source_of_division(module, ratio);
        assert_string_equal(division.file, "/src/app.c");
        assert_int_equal(division.line, 12);
        assert_int_equal(division.column, 14);
        assert_int_equal(wasm_source(module, ratio, TAPVM_WHOLE_FUNCTION).line, 11);
        assert_int_equal(wasm_source(module, exported(module, "length"), TAPVM_WHOLE_FUNCTION).line,
                         15);
        assert_string_equal(wasm_function_language(module, ratio), "C");
        wasm_module_free(module);
    }
}

/* Clang 14 numbers a unit's own file 0 only if it is in the working directory. */
static void a_function_in_file_0_has_the_line_of_its_definition(void **state)
{
    (void)state;
    char path[] = "/tmp/tapvm-source-XXXXXX.c";
    int fd = mkstemps(path, 2);
    dprintf(fd, "\n__attribute__((export_name(\"one\")))\nint one(void)\n{\n    return 1;\n}\n");
    close(fd);
    const char *argv[] = {"env",       "-C/tmp",    "clang",          "--target=wasm32",
                          "-gdwarf-5", "-nostdlib", "-Wl,--no-entry", basename(path),
                          "-o-",       NULL};
    size_t size;
    uint8_t *bytes = run_filter(argv, "", &size);
    unlink(path);
    struct wasm_module *module = NULL;
    assert_no_error(wasm_module_parse("test", bytes, size, &module));
    tapvm_source source = wasm_source(module, exported(module, "one"), TAPVM_WHOLE_FUNCTION);
    assert_string_equal(source.file, path);
    assert_int_equal(source.line, 3);
    wasm_module_free(module);
    free(bytes);
}

static void only_the_unit_that_is_asked_about_has_its_lines_read(void **state)
{
    (void)state;
    struct wasm_module *module = compile_guest("-g");
    uint32_t ratio = exported(module, "ratio");
    wasm_function_language(module, ratio);
    assert_int_equal(wasm_source_units_read(module), 0);
    source_of_division(module, ratio);
    assert_int_equal(wasm_source_units_read(module), 1);
    wasm_read_sources(module);
    assert_true(wasm_source_units_read(module) > 1);
    wasm_module_free(module);
}

static void damaged_dwarf_never_stops_a_module_from_loading(void **state)
{
    (void)state;
    static const char *const sections[] = {".debug_info", ".debug_abbrev", ".debug_line",
                                           ".debug_ranges", ".debug_str"};
    struct wasm_module *sound = compile_guest("-gdwarf-4");
    uint64_t random = 1;
    for (size_t round = 0; round < 1000; round++) {
        binary copy = {0};
        put_bytes(&copy, sound->bytes.data, sound->bytes.size);
        struct wasm_bytes section =
            wasm_custom_section(sound, sections[round % COUNT_OF(sections)]);
        assert_true(section.size > 0);
        for (int i = 0; i < 3 && section.size; i++)
            copy.items[section.data - sound->bytes.data + next_random(&random) % section.size] =
                (uint8_t)next_random(&random);
        struct wasm_module *module = NULL;
        assert_no_error(wasm_module_parse("test", copy.items, copy.count, &module));
        const char *file = source_of_division(module, exported(module, "ratio")).file;
        assert_true(!file || !strchr(file, '\n'));
        wasm_read_sources(module);
        wasm_module_free(module);
        free(copy.items);
    }
    wasm_module_free(sound);
}

struct question {
    pthread_t thread;
    const struct wasm_module *module;
    uint32_t function;
    char *name;
    tapvm_source source;
};

static void *ask(void *data)
{
    struct question *question = data;
    question->name = wasm_function_name(question->module, question->function);
    question->source = source_of_division(question->module, question->function);
    return NULL;
}

static void threads_that_ask_first_at_once_get_the_same_answers(void **state)
{
    (void)state;
    struct wasm_module *module = compile_guest("-g");
    struct question questions[THREADS];
    for (int i = 0; i < THREADS; i++) {
        questions[i] = (struct question){.module = module, .function = exported(module, "ratio")};
        assert_int_equal(pthread_create(&questions[i].thread, NULL, ask, &questions[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(questions[i].thread, NULL);
        assert_string_equal(questions[i].name, "ratio");
        assert_int_equal(questions[i].source.line, 12);
        assert_ptr_equal(questions[i].source.file, questions[0].source.file);
        free(questions[i].name);
    }
    wasm_module_free(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_ask_first_at_once_get_the_same_answers),
        cmocka_unit_test(a_function_has_its_own_name_else_an_export_name_else_its_index),
        cmocka_unit_test(a_damaged_name_section_keeps_the_names_before_the_damage),
        cmocka_unit_test(cxx_and_rust_symbols_are_demangled_without_hashes),
        cmocka_unit_test(a_symbol_that_would_take_for_ever_stays_as_it_is),
        cmocka_unit_test(dwarf_4_and_5_give_the_file_line_column_and_language),
        cmocka_unit_test(a_function_in_file_0_has_the_line_of_its_definition),
        cmocka_unit_test(only_the_unit_that_is_asked_about_has_its_lines_read),
        cmocka_unit_test(damaged_dwarf_never_stops_a_module_from_loading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
