/* A trap on a thread with little stack is an error, whatever it takes to name its frames. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "probes/base/array.h"
#include "tests/unit/support/child.h"
#include "tests/unit/support/wat.h"
#include "vm/symbols/demangle.h"

struct trial {
    const uint8_t *bytes;
    size_t size;
    const char *export, *message, *function;
    uint32_t line;

    size_t stack_bytes;
    tapvm_tiering tiering;
    tapvm_instance *instance;
};

static void *call_and_check(void *data)
{
    const struct trial *trial = data;
    tapvm_error *error =
        tapvm_call(tapvm_instance_function(trial->instance, trial->export, strlen(trial->export)),
                   NULL, 0, NULL, 0);
    assert_non_null(error);
    assert_string_equal(tapvm_error_message(error), trial->message);
    assert_string_equal(tapvm_error_frame(error, 0)->function, trial->function);
    assert_int_equal(tapvm_error_frame(error, 0)->source.line, trial->line);
    tapvm_error_free(error);
    return NULL;
}

/* In a child, so that libdw is loaded on the small stack too. */
static void host(void *data)
{
    struct trial *trial = data;
    tapvm_engine_options options = {.size = sizeof options, .tiering = trial->tiering};
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    assert_no_error(tapvm_engine_new(&options, &engine));
    assert_no_error(tapvm_module_parse(engine, "guest", trial->bytes, trial->size, &module));
    assert_no_error(tapvm_store_new(engine, NULL, &store));
    assert_no_error(tapvm_instantiate(store, module, &trial->instance));
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, trial->stack_bytes), 0);
    assert_int_equal(pthread_create(&thread, &attributes, call_and_check, trial), 0);
    pthread_join(thread, NULL);
    tapvm_store_free(store);
    tapvm_module_free(module);
    tapvm_engine_free(engine);
}

static void expect_on_small_stacks(struct trial trial)
{
    static const size_t sizes_kib[] = {128, 32, 16};
    static const tapvm_tiering tierings[] = {TAPVM_TIERING_INTERPRETED, TAPVM_TIERING_COMPILED};
    for (size_t i = 0; i < COUNT_OF(sizes_kib); i++) {
        for (size_t j = 0; j < COUNT_OF(tierings); j++) {
            trial.stack_bytes = sizes_kib[i] << 10;
            trial.tiering = tierings[j];
            assert_int_equal(status_of_child(host, &trial), 0);
        }
    }
}

static void a_trap_has_its_source_line(void **state)
{
    (void)state;
    size_t size;
    uint8_t *bytes =
        c_bytes("volatile int zero;\n"
                "__attribute__((export_name(\"divide\"))) void divide(void) { zero = 1 / zero; }\n"
                "__attribute__((export_name(\"recurse\"))) void recurse(void) { recurse(); }\n",
                "-g", &size);
    expect_on_small_stacks((struct trial){bytes, size, "divide", "integer divide by zero",
                                          .function = "divide", .line = 2});
    expect_on_small_stacks((struct trial){bytes, size, "recurse", "call stack exhausted",
                                          .function = "recurse", .line = 3});
    free(bytes);
}

static void expect_demangled_in_a_trap(const char *symbol, const char *name)
{
    char text[2 * DEMANGLE_MAX_SYMBOL_BYTES];
    snprintf(text, sizeof text, "(func $%s (export \"trap\") unreachable)", symbol);
    size_t size;
    uint8_t *bytes = wat_bytes(text, WAT_CHECKED, &size);
    expect_on_small_stacks(
        (struct trial){bytes, size, "trap", "unreachable executed", .function = name});
    free(bytes);
}

static void a_trap_has_its_deeply_nested_name(void **state)
{
    (void)state;
    enum {
        DEPTH = 900
    };
    char marks[2][DEPTH + 1] = {0}, symbol[2 * DEPTH], name[2 * DEPTH];
    snprintf(symbol, sizeof symbol, "_Z1f%si", (char *)memset(marks[0], 'P', DEPTH));
    snprintf(name, sizeof name, "f(int%s)", (char *)memset(marks[1], '*', DEPTH));
    expect_demangled_in_a_trap(symbol, name);
    snprintf(symbol, sizeof symbol, "_RINvC1a1f%slE", (char *)memset(marks[0], 'R', DEPTH));
    snprintf(name, sizeof name, "a::f::<%si32>", (char *)memset(marks[1], '&', DEPTH));
    expect_demangled_in_a_trap(symbol, name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trap_has_its_source_line),
        cmocka_unit_test(a_trap_has_its_deeply_nested_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
