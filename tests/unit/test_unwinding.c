/* Exceptions and tail calls, as observers and hosts meet them. */
#include <string.h>

#include "tests/unit/support/host.h"
#include "tests/unit/support/watch.h"

#define TAG "(tag $oops (param i32))"

static struct program *load_wat(struct rig *rig, const char *wat)
{
    return rig_load(rig, &(struct program_text){.wat = wat});
}

static void an_exception_ends_each_site_that_it_passes(void **state)
{
    struct program *program = load_wat(
        *state, "(module " TAG "(func $inner (throw $oops (i32.const 13)))"
                "(func $cleanup (try (do (call $inner)) (catch_all nop (rethrow 0))))" FUNC_RUN
                "(try (result i32) (do (call $cleanup) (i32.const 0)) (catch $oops))))");
    struct transcript seen = {0};
    static const char *const sites[][2] = {
        {"inner", NULL},    {"inner", "throw"},     {"cleanup", NULL}, {"cleanup", "catch"},
        {"cleanup", "nop"}, {"cleanup", "rethrow"}, {"run", NULL},     {"run", "call"}};
    for (size_t i = 0; i < COUNT_OF(sites); i++)
        attach_recorder(program_probe(program, sites[i][0], sites[i][1], 0), &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">run >call >cleanup >inner >throw !throw !inner >nop <nop "
                             ">rethrow !rethrow !cleanup !call <run=13");
}

static void note_depth(void *data, const tapvm_frame *frame)
{
    note(data, "%s@%u", tapvm_function_name(tapvm_frame_function(frame)), tapvm_frame_depth(frame));
}

static void a_tail_call_returns_without_results_before_its_callee_begins(void **state)
{
    struct program *program =
        load_wat(*state, "(module (func $last (param i32) (result i32) (local.get 0))"
                         "(func $first (result i32) (return_call $last (i32.const 13)))" FUNC_RUN
                         "(call $first)))");
    struct transcript seen = {0}, depths = {0};
    attach_recorder(program_probe(program, "first", NULL, 0), &seen);
    attach_recorder(program_probe(program, "first", "return_call", 0), &seen);
    attach_recorder(program_probe(program, "last", NULL, 0), &seen);
    attach_recorder(program_probe(program, "run", "call", 0), &seen);
    attach_tracer(*state, (tapvm_tracer_options){.data = &depths, .on_function_entry = note_depth});
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen,
                      ">call >first >return_call <return_call <first >last <last=13 <call=13");
    expect_transcript(&depths, "run@1 first@2 last@2");
}

static void the_depth_is_right_after_unobserved_frames_are_unwound(void **state)
{
    struct program *program = load_wat(
        *state, "(module " TAG "(func $mark)"
                "(func $down (param i32)"
                "  (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1)))))"
                "  (call $mark) (throw $oops (i32.const 13)))"
                "(func $catch (param i32) (try (do (call $down (local.get 0))) (catch_all))"
                "  (call $mark))" FUNC_RUN
                "(call $catch (i32.const 9)) (call $catch (i32.const 2)) (i32.const 13)))");
    struct transcript depths = {0};
    attach_instrument(program_probe(program, "mark", NULL, 0),
                      (tapvm_instrument_options){.data = &depths, .on_enter = note_depth});
    assert_int_equal(program_run(program), 13);
    expect_transcript(&depths, "mark@13 mark@3 mark@6 mark@3");
}

struct extent {
    uintptr_t lowest, highest;
    unsigned calls;
};

static void note_native_stack(void *data, const tapvm_frame *frame)
{
    struct extent *extent = data;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    extent->lowest = here < extent->lowest ? here : extent->lowest;
    extent->highest = here > extent->highest ? here : extent->highest;
    extent->calls++;
    assert_int_equal(tapvm_frame_depth(frame), 2);
}

/* Compiled code reaches a probed function through the interpreter, so each round crosses twice. */
static void tail_calls_between_plain_and_probed_code_take_constant_stack(void **state)
{
    struct program *program = load_wat(
        *state, "(module (table funcref (elem $odd))"
                "(func $odd (param f32 i32) (result i32) (return_call $even (local.get 1)))"
                "(func $even (param i32) (result i32)"
                "  (if (i32.eqz (local.get 0)) (then (return (i32.const 13))))"
                "  (return_call_indirect (param f32 i32) (result i32)"
                "    (f32.const 1) (i32.sub (local.get 0) (i32.const 1)) (i32.const 0)))" FUNC_RUN
                "(call $even (i32.const 100000))))");
    struct extent extent = {.lowest = UINTPTR_MAX};
    attach_instrument(program_probe(program, "odd", NULL, 0),
                      (tapvm_instrument_options){.data = &extent, .on_enter = note_native_stack});
    assert_int_equal(program_run(program), 13);
    assert_int_equal(extent.calls, 100000);
    assert_in_range(extent.highest - extent.lowest, 0, 16384);
}

static void expect_frames(const tapvm_error *error, const char *expected)
{
    struct transcript frames = {0};
    const tapvm_backtrace_frame *frame;
    for (size_t i = 0; (frame = tapvm_error_frame(error, i)); i++)
        note(&frames, "%s@%u", frame->function, frame->depth);
    expect_transcript(&frames, expected);
}

static const char RELAY[] =
    "(module (import \"host\" \"relay\" (func $relay (param i32) (result i32)))" TAG
    "(func $inner (param i32) (result i32) (throw $oops (local.get 0)))"
    "(func $cleanup (export \"cleanup\") (param i32) (result i32)"
    "  (try (result i32) (do (call $inner (local.get 0))) (catch_all"
    "    (try (do (throw $oops (i32.const 0))) (catch_all)) (rethrow 0))))"
    "(func $passes (export \"passes\") (param i32) (result i32) (call $relay (local.get 0)))"
    "(func $catches (export \"catches\") (param i32) (result i32)"
    "  (try (result i32) (do (call $passes (local.get 0))) (catch $oops))))";

enum relay_mode {
    PASSES_ON = 1,
    HANDLES,
    THROWS_ITS_OWN,
    KEEPS_TOO_LONG
};

static tapvm_error *relay(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                          tapvm_value *results)
{
    (void)data;
    tapvm_store *store = tapvm_instance_store(caller);
    tapvm_error *error = failure_of(caller, "cleanup", 40);
    tapvm_value payload;
    const tapvm_exception_tag *tag = tapvm_error_exception(error, store, &payload, 1);
    assert_non_null(tag);
    for (int i = 0; arguments[0].i32 == KEEPS_TOO_LONG && i < 16; i++)
        tapvm_error_free(failure_of(caller, "cleanup", i));
    if (arguments[0].i32 == PASSES_ON || arguments[0].i32 == KEEPS_TOO_LONG)
        return error;
    tapvm_error_free(error);
    results[0].i32 = payload.i32 + 1;
    payload.i32 += 2;
    return arguments[0].i32 == HANDLES ? NULL : tapvm_error_new_exception(store, tag, &payload, 1);
}

static tapvm_instance *instantiate_relay(const struct host *host)
{
    assert_no_error(
        tapvm_store_define_function(host->store, "host", "relay", "i32 -> i32", relay, NULL));
    return host_instantiate(host, RELAY);
}

static void count_trap(void *count, const tapvm_error *trap, tapvm_function *function,
                       uint32_t offset)
{
    assert_int_equal(tapvm_error_kind_of(trap), TAPVM_ERROR_EXCEPTION);
    assert_int_equal(offset, offset_of(function, "throw", 0));
    ++*(unsigned *)count;
}

static void a_host_function_handles_an_exception_or_throws_it_on(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance = instantiate_relay(host);
    unsigned traps = 0;
    tapvm_tracer_options options = {.size = sizeof options, .data = &traps, .on_trap = count_trap};
    tapvm_tracer *tracer;
    assert_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(host->engine), &options, &tracer));
    assert_int_equal(result_of(instance, "catches", PASSES_ON), 40);
    assert_int_equal(result_of(instance, "catches", HANDLES), 41);
    assert_int_equal(result_of(instance, "catches", THROWS_ITS_OWN), 42);
    expect_failure(failure_of(instance, "catches", KEEPS_TOO_LONG), TAPVM_ERROR_USAGE, "last 16");
    assert_int_equal(traps, 0);

    tapvm_error *error = failure_of(instance, "passes", PASSES_ON);
    expect_frames(error, "inner@3 cleanup@2 passes@1");
    expect_failure(error, TAPVM_ERROR_EXCEPTION, "uncaught exception: ");
    assert_int_equal(traps, 1);
    tapvm_tracer_detach(tracer);
}

static void an_exception_is_only_its_own_stores_and_fits_its_tag(void **state)
{
    const struct host *host = *state;
    struct host other = host_like(host);
    tapvm_error *error = failure_of(instantiate_relay(host), "cleanup", 7);
    tapvm_error_free(failure_of(instantiate_relay(&other), "cleanup", 8));
    tapvm_value payload = {0}, wide = {.type = TAPVM_I64};
    assert_null(tapvm_error_exception(error, other.store, &payload, 1));
    const tapvm_exception_tag *tag = tapvm_error_exception(error, host->store, &payload, 1);
    assert_int_equal(payload.i32, 7);
    expect_failure(error, TAPVM_ERROR_EXCEPTION, "(7)");
    expect_failure(tapvm_error_new_exception(other.store, tag, &payload, 1), TAPVM_ERROR_USAGE,
                   "another store's");
    expect_failure(tapvm_error_new_exception(host->store, tag, NULL, 0), TAPVM_ERROR_USAGE,
                   "takes 1");
    expect_failure(tapvm_error_new_exception(host->store, tag, &wide, 1), TAPVM_ERROR_USAGE, "i32");
    host_free(&other);
}

static void a_deep_uncaught_exception_keeps_its_innermost_frames_and_its_depth(void **state)
{
    tapvm_instance *instance = host_instantiate(
        *state, "(module " TAG "(func $down (export \"down\") (param i32) (result i32)"
                "  (if (i32.eqz (local.get 0)) (then (throw $oops (i32.const 13))))"
                "  (try (result i32) (do (call $down (i32.sub (local.get 0) (i32.const 1))))"
                "    (catch_all (rethrow 0)))))");
    tapvm_error *error = failure_of(instance, "down", 999);
    assert_int_equal(tapvm_error_frame(error, 0)->depth, 1000);
    assert_int_equal(tapvm_error_frame(error, 47)->depth, 953);
    assert_null(tapvm_error_frame(error, 48));
    tapvm_error_free(error);
}

static void call_guest_meanwhile(void *instance, const tapvm_frame *frame, bool unwound,
                                 uint64_t duration_ns)
{
    (void)duration_ns;
    if (unwound && strcmp(tapvm_function_name(tapvm_frame_function(frame)), "first") == 0)
        assert_int_equal(result_of(instance, "other", 5), 5);
}

static void a_callback_may_run_a_guest_while_an_exception_is_in_flight(void **state)
{
    const struct host *host = *state;
    tapvm_instance *instance = host_instantiate(
        host,
        "(module " TAG "(func $first (param i32) (throw $oops (local.get 0)))"
        "(func $second (param i32) (throw $oops (local.get 0)))"
        "(func (export \"other\") (param i32) (result i32)"
        "  (try (result i32) (do (call $second (local.get 0)) (i32.const 0)) (catch $oops)))"
        "(func (export \"run\") (param i32) (result i32)"
        "  (try (result i32) (do (call $first (local.get 0)) (i32.const 0)) (catch $oops))))");
    tapvm_tracer_options options = {
        .size = sizeof options, .data = instance, .on_function_return = call_guest_meanwhile};
    tapvm_tracer *tracer;
    assert_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(host->engine), &options, &tracer));
    assert_int_equal(result_of(instance, "run", 13), 13);
    tapvm_tracer_detach(tracer);
}

static void an_exception_passes_through_a_module_that_knows_none(void **state)
{
    const struct host *host = *state;
    assert_no_error(tapvm_store_define_instance(
        host->store, "plain",
        host_instantiate(host,
                         "(module (table (export \"table\") 1 funcref)"
                         "(func (export \"call\") (call_indirect (i32.const 0)) unreachable))")));
    tapvm_instance *instance = host_instantiate(
        host, "(module (import \"plain\" \"table\" (table 1 funcref))"
              "(import \"plain\" \"call\" (func $call))" TAG "(elem (i32.const 0) $throw)"
              "(func $throw (throw $oops (i32.const 13)))"
              "(func (export \"run\") (param i32) (result i32)"
              "  (try (result i32) (do (call $call) (i32.const 0)) (catch $oops))))");
    assert_int_equal(result_of(instance, "run", 0), 13);
}

static void count_compilation(void *counts, const tapvm_compilation *event)
{
    atomic_uint *done_and_deopts = counts;
    done_and_deopts[0] += event->event == TAPVM_COMPILE_DONE;
    done_and_deopts[1] += event->event == TAPVM_COMPILE_DEOPT;
}

static void compiled_code_throws_and_catches_without_deoptimising(void **state)
{
    const struct host *host = *state;
    atomic_uint done_and_deopts[2] = {0};
    tapvm_tracer_options options = {
        .size = sizeof options, .data = done_and_deopts, .on_compilation = count_compilation};
    tapvm_tracer *tracer;
    assert_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(host->engine), &options, &tracer));
    assert_int_equal(result_of(instantiate_relay(host), "catches", PASSES_ON), 40);
    tapvm_tracer_detach(tracer);
    assert_true(done_and_deopts[0] > 0);
    assert_int_equal(done_and_deopts[1], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_WASM(an_exception_ends_each_site_that_it_passes),
        IN_WASM(a_tail_call_returns_without_results_before_its_callee_begins),
        IN_WASM(the_depth_is_right_after_unobserved_frames_are_unwound),
        IN_WASM(tail_calls_between_plain_and_probed_code_take_constant_stack),
        IN_EACH_TIER(a_host_function_handles_an_exception_or_throws_it_on),
        IN_EACH_TIER(an_exception_is_only_its_own_stores_and_fits_its_tag),
        IN_EACH_TIER(a_deep_uncaught_exception_keeps_its_innermost_frames_and_its_depth),
        IN_EACH_TIER(a_callback_may_run_a_guest_while_an_exception_is_in_flight),
        IN_EACH_TIER(an_exception_passes_through_a_module_that_knows_none),
        HOST_TEST(compiled_code_throws_and_catches_without_deoptimising, "", host_open_compiled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
