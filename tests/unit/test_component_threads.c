/* The C API for components. */
#include "tests/unit/support/wat.h"

#include <tapvm/component.h>

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "vm/decode/module_reading.h"

/* It traps unless its first handle is 1, leaves that open, and fails if it has no argument. */
#define COMMAND "tests/fuzz/corpus/component/command"
#define THREADS 4
#define RUNS 100

struct host {
    tapvm_engine *engine;
    tapvm_component *component;
    tapvm_wasi *wasi;
};

static int open_host(void **state)
{
    static struct host host;
    assert_no_error(tapvm_engine_new(NULL, &host.engine));
    assert_no_error(tapvm_component_load(host.engine, COMMAND, NULL, &host.component));
    assert_no_error(tapvm_wasi_new(&host.wasi));
    *state = &host;
    return 0;
}

static int close_host(void **state)
{
    struct host *host = *state;
    tapvm_wasi_free(host->wasi);
    tapvm_component_free(host->component);
    tapvm_engine_free(host->engine);
    return 0;
}

static tapvm_error *run_once(const struct host *host)
{
    tapvm_store *store = NULL;
    tapvm_error *error = tapvm_store_new(host->engine, NULL, &store)
                             ?: tapvm_component_run(host->component, store, host->wasi);
    tapvm_store_free(store);
    return error;
}

static void *run_often(void *host)
{
    tapvm_error *error = NULL;
    for (int i = 0; !error && i < RUNS; i++)
        error = run_once(host);
    return error;
}

static void threads_share_a_component_and_each_run_is_fresh(void **state)
{
    struct host *host = *state;
    assert_no_error(tapvm_wasi_add_argument(host->wasi, "command"));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_often, host), 0);
    for (int i = 0; i < THREADS; i++) {
        void *error;
        pthread_join(threads[i], &error);
        assert_no_error(error);
    }
}

static void a_run_that_fails_exits_with_one(void **state)
{
    tapvm_error *error = run_once(*state);
    assert_non_null(error);
    assert_int_equal(tapvm_error_kind_of(error), TAPVM_ERROR_EXIT);
    assert_int_equal(tapvm_error_exit_status(error), 1);
    tapvm_error_free(error);
}

static void parsing_keeps_nothing_of_the_bytes(void **state)
{
    struct host host = *(struct host *)*state;
    uint8_t *bytes;
    size_t size;
    assert_no_error(wasm_file_read(COMMAND, &bytes, &size));
    assert_no_error(tapvm_component_parse(host.engine, bytes, size, NULL, &host.component));
    free(bytes);
    assert_no_error(tapvm_wasi_add_argument(host.wasi, "command"));
    assert_no_error(run_once(&host));
    tapvm_component_free(host.component);
}

static void expect_error(tapvm_error *error, tapvm_error_kind kind, const char *part)
{
    assert_non_null(error);
    assert_int_equal(tapvm_error_kind_of(error), kind);
    assert_non_null(strstr(tapvm_error_message(error), part));
    tapvm_error_free(error);
}

static void a_module_and_a_component_are_not_taken_for_each_other(void **state)
{
    struct host *host = *state;
    tapvm_component *component;
    tapvm_module *module;
    expect_error(tapvm_component_parse(host->engine, "\0asm\1\0\0\0", 8, NULL, &component),
                 TAPVM_ERROR_MALFORMED, "not a component");
    expect_error(tapvm_module_load(host->engine, COMMAND, &module), TAPVM_ERROR_UNSUPPORTED,
                 "this is a component");
}

int main(void)
{
#define WITH_HOST(test) cmocka_unit_test_setup_teardown(test, open_host, close_host)
    const struct CMUnitTest tests[] = {
        WITH_HOST(threads_share_a_component_and_each_run_is_fresh),
        WITH_HOST(a_run_that_fails_exits_with_one),
        WITH_HOST(parsing_keeps_nothing_of_the_bytes),
        WITH_HOST(a_module_and_a_component_are_not_taken_for_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
