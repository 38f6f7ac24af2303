/* The depth that a guest can reach, and that tools are told, is the same in every tier. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include <cmocka.h>
#include <tapvm/tracer.h>

#include "probes/base/array.h"
#include "tests/unit/support/child.h"
#include "tests/unit/support/faults.h"
#include "tests/unit/support/host.h"
#include "tests/unit/support/optimised.h"
#include "tests/unit/support/wat.h"

#define SMALL_STACK_BYTES ((uint64_t)4 << 20)

enum way {
    INTERPRETED,
    QUICK,
    OPTIMISED,
    WAY_COUNT
};

struct guest {
    tapvm_engine *engine;
    tapvm_store *store;
    tapvm_instance *instance;
    tapvm_tracer *tracer;
    const char *probed; /* a function's name, or NULL */
    uint32_t probed_calls, wrong_depths;
};

/* `down` calls itself through `step`, which can be inlined. `leaf` is told its own depth. */
static const char GUEST[] =
    "(global $calls (mut i32) (i32.const 0))"
    "(func (export \"calls\") (param i32) (result i32) (global.get $calls))"
    "(func $leaf (param i32))"
    "(func $step (param i32 i32) (result i32)"
    "  (call $down (i32.sub (local.get 0) (i32.const 1)) (i32.add (local.get 1) (i32.const 1))))"
    "(func $down (param $left i32) (param $depth i32) (result i32) (local %s)"
    "  (global.set $calls (i32.add (global.get $calls) (i32.const 1)))"
    "  (call_indirect (param i32) (i32.add (local.get $depth) (i32.const 1)) (i32.const 0))"
    "  (if (local.get $left) (then"
    "    (drop (call $step (local.get $left) (i32.add (local.get $depth) (i32.const 1))))"
    "    (if (i32.lt_u (local.get $left) (i32.const 8)) (then"
    "      (drop (call $down (i32.sub (local.get $left) (i32.const 1))"
    "                        (i32.add (local.get $depth) (i32.const 1))))))))"
    "  (if (i32.and (local.get $left) (i32.const 2)) (then"
    "    (call_indirect (param i32) (i32.add (local.get $depth) (i32.const 1)) (i32.const 0))))"
    "  (local.get $left))"
    "(table funcref (elem $leaf))"
    "(func (export \"run\") (param i32) (result i32) (call $down (local.get 0) (i32.const 2)))";

static void check_depth(void *data, const tapvm_frame *frame)
{
    struct guest *guest = data;
    tapvm_value told;
    guest->probed_calls++;
    if (strcmp(tapvm_function_name(tapvm_frame_function(frame)), "leaf") == 0)
        guest->wrong_depths +=
            !tapvm_frame_local(frame, 0, &told) || (uint32_t)told.i32 != tapvm_frame_depth(frame);
}

static bool is_probed(void *data, tapvm_function *function)
{
    const struct guest *guest = data;
    return strcmp(tapvm_function_name(function), guest->probed) == 0;
}

static void open_guest(struct guest *guest, enum way way, int locals, uint64_t stack_bytes)
{
    tapvm_engine_options engine = {.size = sizeof(engine),
                                   .tiering = way == INTERPRETED ? TAPVM_TIERING_INTERPRETED
                                                                 : TAPVM_TIERING_COMPILED};
    tapvm_store_options store = {.size = sizeof(store), .max_stack_bytes = stack_bytes};
    assert_no_error(tapvm_engine_new(&engine, &guest->engine));
    assert_no_error(tapvm_store_new(guest->engine, &store, &guest->store));
    restore_fault_handler();
    char types[4096] = "";
    for (char *end = types; locals > 0; locals--)
        end = stpcpy(end, "i32 ");
    char text[sizeof(GUEST) + sizeof(types)];
    snprintf(text, sizeof(text), GUEST, types);
    tapvm_module *module = wat_module(guest->engine, text);
    assert_no_error(tapvm_instantiate(guest->store, module, &guest->instance));
    if (way == OPTIMISED)
        optimise_module(module, guest->store);
    tapvm_module_free(module);
    tapvm_tracer_options tracer = {.size = sizeof(tracer),
                                   .data = guest,
                                   .select_function = is_probed,
                                   .on_function_entry = check_depth};
    if (guest->probed)
        assert_no_error(
            tapvm_tracer_attach(tapvm_engine_instrumenter(guest->engine), &tracer, &guest->tracer));
}

static void close_guest(struct guest *guest)
{
    if (guest->tracer)
        tapvm_tracer_detach(guest->tracer);
    tapvm_store_free(guest->store);
    tapvm_engine_free(guest->engine);
}

static int32_t calls_until_exhausted(enum way way, int locals, const char *probed)
{
    struct guest guest = {.probed = probed};
    open_guest(&guest, way, locals, SMALL_STACK_BYTES);
    tapvm_error *error = failure_of(guest.instance, "run", -1);
    assert_string_equal(tapvm_error_message(error), "call stack exhausted");
    tapvm_error_free(error);
    int32_t calls = result_of(guest.instance, "calls", 0);
    close_guest(&guest);
    return calls;
}

static void a_runaway_recursion_ends_at_the_same_call_in_every_tier_and_under_a_tracer(void **state)
{
    (void)state;
    const int locals[] = {1, 20, 900};
    const char *probed[] = {NULL, "down", "leaf"};
    for (size_t i = 0; i < COUNT_OF(locals); i++) {
        int32_t expected = calls_until_exhausted(INTERPRETED, locals[i], NULL);
        size_t bytes_per_call = SMALL_STACK_BYTES / (size_t)expected;
        assert_in_range(bytes_per_call, 16 * locals[i], 16 * locals[i] + 512);
        for (enum way way = 0; way < WAY_COUNT; way++)
            for (size_t j = 0; j < COUNT_OF(probed); j++)
                assert_int_equal(calls_until_exhausted(way, locals[i], probed[j]), expected);
    }
}

static void a_limit_out_of_range_is_refused(void **state)
{
    const struct host *host = *state;
    tapvm_store *store;
    tapvm_store_options options = {.size = sizeof(options), .max_stack_bytes = 1 << 20};
    tapvm_error *error = tapvm_store_new(host->engine, &options, &store);
    assert_non_null(error);
    assert_string_equal(tapvm_error_message(error),
                        "the guest's stack must have from 4 MiB to 16 GiB");
    tapvm_error_free(error);
}

/* Counting the whole stack for each call would take minutes. */
static void probe_the_leaves_of_a_deep_recursion(void *way)
{
    setrlimit(RLIMIT_CPU, &(struct rlimit){10, 10});
    struct guest guest = {.probed = "leaf"};
    open_guest(&guest, *(enum way *)way, 1, 0);
    const int32_t depths[] = {10, 100000, 3, 50};
    for (size_t i = 0; i < COUNT_OF(depths); i++)
        assert_int_equal(result_of(guest.instance, "run", depths[i]), depths[i]);
    assert_in_range(guest.probed_calls, 150000, 160000);
    assert_int_equal(guest.wrong_depths, 0);
    close_guest(&guest);
}

static void a_probed_call_learns_its_depth_without_counting_the_whole_stack(void **state)
{
    (void)state;
    for (enum way way = 0; way < WAY_COUNT; way++)
        assert_int_equal(status_of_child(probe_the_leaves_of_a_deep_recursion, &way), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, since a child that is forked after a compilation cannot compile. */
        cmocka_unit_test(a_probed_call_learns_its_depth_without_counting_the_whole_stack),
        cmocka_unit_test(
            a_runaway_recursion_ends_at_the_same_call_in_every_tier_and_under_a_tracer),
        HOST_TEST(a_limit_out_of_range_is_refused, "", host_open_interpreted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
