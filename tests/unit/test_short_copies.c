/* Optimised code does a memory.copy or a memory.fill of a known size by itself, in pieces. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "probes/base/array.h"
#include "tests/unit/support/faults.h"
#include "tests/unit/support/optimised.h"
#include "tests/unit/support/wat.h"

#define PAGE 65536
#define FILLING 0x1a5 /* only its low byte counts */

static const uint32_t sizes[] = {0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 40, 64, 127, 128, 129};

static void expect_like_libc(tapvm_instance *instance, bool copies, uint32_t to, uint32_t from,
                             uint32_t size)
{
    static uint8_t expected[PAGE];
    size_t memory_bytes;
    uint8_t *memory = tapvm_instance_memory(instance, &memory_bytes);
    for (size_t i = 0; i < PAGE; i++)
        memory[i] = expected[i] = (uint8_t)(i % 251);
    bool fits = (uint64_t)to + size <= PAGE && (!copies || (uint64_t)from + size <= PAGE);
    if (fits && copies)
        memmove(expected + to, expected + from, size);
    else if (fits)
        memset(expected + to, (uint8_t)FILLING, size);

    tapvm_value arguments[] = {{.type = TAPVM_I32, .i32 = (int32_t)to},
                               {.type = TAPVM_I32, .i32 = (int32_t)from}};
    tapvm_callable *function = tapvm_instance_function(instance, copies ? "copy" : "fill", 4);
    tapvm_error *error = tapvm_call(function, arguments, COUNT_OF(arguments), NULL, 0);
    if (fits)
        assert_no_error(error);
    else
        assert_string_equal(error ? tapvm_error_message(error) : "", "out of bounds memory access");
    tapvm_error_free(error);
    assert_memory_equal(memory, expected, PAGE);
}

static void ranges_may_overlap_and_a_trap_writes_nothing(void **state)
{
    (void)state;
    tapvm_engine *engine;
    tapvm_store *store;
    assert_no_error(tapvm_engine_new(NULL, &engine));
    assert_no_error(tapvm_store_new(engine, NULL, &store));
    restore_fault_handler();
    for (const uint32_t *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        char text[512];
        snprintf(text, sizeof text,
                 "(memory 1)"
                 "(func (export \"copy\") (param i32 i32)"
                 "  (memory.copy (local.get 0) (local.get 1) (i32.const %u)))"
                 "(func (export \"fill\") (param i32 i32)"
                 "  (memory.fill (local.get 0) (i32.const %d) (i32.const %u)))",
                 *size, FILLING, *size);
        tapvm_module *module = wat_module(engine, text);
        tapvm_instance *instance;
        assert_no_error(tapvm_instantiate(store, module, &instance));
        optimise_module(module, store);
        tapvm_module_free(module);

        uint32_t places[] = {0, 1, 20, PAGE - *size, PAGE - *size + 1, PAGE + 1, UINT32_MAX};
        for (size_t to = 0; to < COUNT_OF(places); to++) {
            expect_like_libc(instance, false, places[to], 0, *size);
            for (size_t from = 0; from < COUNT_OF(places); from++)
                expect_like_libc(instance, true, places[to], places[from], *size);
        }
    }
    tapvm_store_free(store);
    tapvm_engine_free(engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_may_overlap_and_a_trap_writes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
