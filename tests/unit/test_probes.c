/* Probes, instruments, kills and lite probes, in every language. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tapvm/language.h>

#include "tests/unit/support/watch.h"

static void expect_13_from(struct program *program, size_t copy)
{
    int32_t result;
    assert_no_error(program_try(program, copy, &result));
    assert_int_equal(result, 13);
}

static void expect_13_from_both(struct program *program)
{
    expect_13_from(program, 0);
    expect_13_from(program, 1);
}

static void instruments_come_and_go_and_follow_every_copy(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    tapvm_probe *add = program_probe(program, "run", "add", 0);
    struct counter a = {0}, b = {0}, c = {0};

    tapvm_instrument *instrument_a = attach_counter(add, &a);
    tapvm_instrument *instrument_b = attach_counter(add, &b);
    expect_13_from(program, 0);
    tapvm_instrument_dispose(instrument_a);
    expect_13_from(program, 0);
    program_copy(program);
    expect_13_from_both(program);
    tapvm_instrument *instrument_c = attach_counter(add, &c);
    expect_13_from_both(program);
    tapvm_instrument_dispose(instrument_c);
    expect_13_from_both(program);
    tapvm_instrument_dispose(instrument_b);
    expect_13_from_both(program);

    expect_counter(&a, 1, 1, 0);
    expect_counter(&b, 8, 8, 0);
    expect_counter(&c, 2, 2, 0);
}

static void one_lite_receiver_serves_two_sites_that_cannot_be_probed_again(void **state)
{
    struct rig *rig = *state;
    struct program *program = rig_load(rig, &text_sum);
    tapvm_function *run = program_function(program, "run");
    struct counter counter = {0};
    for (unsigned i = 0; i < 2; i++)
        assert_no_error(tapvm_probe_lite(run, offset_of(run, "const", i), count_enter, &counter));
    assert_int_equal(program_run(program), 13);
    assert_int_equal(counter.enters, 2);

    for (unsigned i = 0; i < 2; i++) {
        uint32_t offset = offset_of(run, "const", i);
        char diagnosis[100];
        snprintf(diagnosis, sizeof diagnosis,
                 "offset 0x%x of function run in guest: it is already lite-probed", offset);
        tapvm_probe *probe;
        assert_false(tapvm_can_probe(run, offset));
        expect_failure(tapvm_probe_at(run, offset, &probe), TAPVM_ERROR_LITE_PROBED, diagnosis);
        assert_null(probe);
        expect_failure(tapvm_probe_lite(run, offset, count_enter, &counter),
                       TAPVM_ERROR_LITE_PROBED, diagnosis);
    }
    assert_int_equal(program_run(program), 13);
    assert_int_equal(counter.enters, 4);
}

static size_t count_probes(struct rig *rig)
{
    tapvm_probe_list found;
    assert_no_error(tapvm_probes_with_tag(rig->instrumenter, NULL, &found));
    free(found.items);
    return found.count;
}

static void a_lite_probe_exposes_no_probe_and_needs_no_return(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    tapvm_function *run = program_function(program, "run");
    struct transcript seen = {0};
    assert_no_error(tapvm_probe_lite(run, TAPVM_WHOLE_FUNCTION, note_site, &seen));
    assert_int_equal(count_probes(*state), 0);
    assert_int_equal(tapvm_function_needs(run), TAPVM_NEEDS_ENTER);
    expect_13_from(program, program_copy(program));
    expect_transcript(&seen, "run");
}

static void a_probed_site_refuses_a_lite_probe(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    tapvm_probe *add = program_probe(program, "run", "add", 0);
    struct counter counter = {0};
    expect_failure(
        tapvm_probe_lite(tapvm_probe_function(add), tapvm_probe_offset(add), count_enter, &counter),
        TAPVM_ERROR_USAGE, "already has a probe");
    assert_int_equal(program_run(program), 13);
    assert_int_equal(counter.enters, 0);
}

static void a_site_has_one_probe(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    tapvm_function *run = program_function(program, "run");
    assert_true(tapvm_can_probe(run, offset_of(run, "add", 0)));
    assert_true(tapvm_can_probe(run, TAPVM_WHOLE_FUNCTION));
    assert_int_equal(count_probes(*state), 0);

    tapvm_probe *add = program_probe(program, "run", "add", 0);
    tapvm_probe *whole = program_probe(program, "run", NULL, 0);
    assert_ptr_equal(program_probe(program, "run", "add", 0), add);
    assert_ptr_equal(program_probe(program, "run", NULL, 0), whole);
    assert_int_equal(count_probes(*state), 2);

    assert_true(tapvm_can_probe(run, tapvm_probe_offset(add)));
    assert_ptr_equal(tapvm_probe_function(add), run);
    assert_int_equal(tapvm_probe_offset(add), offset_of(run, "add", 0));
    assert_non_null(tapvm_probe_opcode(add));
    assert_int_equal(tapvm_probe_offset(whole), TAPVM_WHOLE_FUNCTION);
    assert_null(tapvm_probe_opcode(whole));
}

static void expect_refusal(tapvm_function *function, uint32_t offset, tapvm_error_kind kind,
                           const char *diagnosis)
{
    tapvm_probe *probe;
    assert_false(tapvm_can_probe(function, offset));
    expect_failure(tapvm_probe_at(function, offset, &probe), kind, diagnosis);
    expect_failure(tapvm_probe_lite(function, offset, count_enter, NULL), kind, diagnosis);
}

static void a_failed_probing_names_the_site_and_changes_nothing(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct transcript invalidated = {0};
    record_invalidations(*state, &invalidated);
    tapvm_function *sum = program_function(program, "sum");

    expect_refusal(sum, 0, TAPVM_ERROR_NO_SUCH_SITE, "offset 0x0 of function sum in guest");
    expect_refusal(sum, 0xfff, TAPVM_ERROR_NO_SUCH_SITE, "offset 0xfff of function sum in guest");
    expect_refusal(sum, offset_of(sum, "const", 0) + 1, TAPVM_ERROR_NO_SUCH_SITE, "starts there");
    expect_refusal(tapvm_unit_function(program->unit, 3), 0, TAPVM_ERROR_NO_SUCH_SITE,
                   "no such function");
    expect_refusal(program_function(program, "hook"), TAPVM_WHOLE_FUNCTION,
                   TAPVM_ERROR_NOT_INSTRUMENTABLE, "function hook in guest: it is an import");

    assert_int_equal(count_probes(*state), 0);
    expect_transcript(&invalidated, "");
    assert_int_equal(program_run(program), 13);
}

static void a_wrapper_cannot_be_probed_but_what_it_wraps_can(void **state)
{
    struct program *program =
        rig_load(*state, &(struct program_text){.tree = "(func run (wrap (add 6 7)))"});
    tapvm_function *run = program_function(program, "run");
    expect_refusal(run, offset_of(run, "wrap", 0), TAPVM_ERROR_NOT_INSTRUMENTABLE,
                   "offset 0xa of function run in guest: it is a wrapper");
    struct transcript seen = {0};
    attach_recorder(program_probe(program, "run", "add", 0), &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">add <add=13");
}

static void only_a_change_of_needs_invalidates_and_only_that_function(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct transcript invalidated = {0};
    record_invalidations(*state, &invalidated);
    tapvm_function *sum = program_function(program, "sum");
    tapvm_probe *add = program_probe(program, "sum", "add", 0);
    assert_no_error(tapvm_probe_add_tag(add, tapvm_standard_tag(TAPVM_TAG_STATEMENT)));
    attach_instrument(add, (tapvm_instrument_options){0});
    assert_int_equal(tapvm_function_needs(sum), 0);
    expect_transcript(&invalidated, "");

    struct counter counter = {0};
    tapvm_instrument *first = attach_counter(add, &counter);
    expect_transcript(&invalidated, "sum:instrument");
    tapvm_instrument *second = attach_counter(add, &counter);
    tapvm_instrument_dispose(first);
    expect_transcript(&invalidated, "");
    tapvm_instrument_dispose(second);
    expect_transcript(&invalidated, "sum:instrument");
    assert_int_equal(tapvm_function_needs(sum), 0);
}

/* Records the sites around `innermost`, which is in the function `sum`. */
static void record_nested_sites(struct program *program, const char *innermost,
                                struct transcript *seen)
{
    attach_recorder(program_probe(program, "run", NULL, 0), seen);
    attach_recorder(program_probe(program, "run", "call", 0), seen);
    attach_recorder(program_probe(program, "sum", NULL, 0), seen);
    attach_recorder(program_probe(program, "sum", innermost, 0), seen);
}

enum {
    MANY_CONSTANTS = 100
};

static struct program *load_long_sum(struct rig *rig)
{
    struct transcript tree = {0};
    char wat[32 * MANY_CONSTANTS];
    char *end = stpcpy(wat, "(module " FUNC_RUN "i32.const 1");
    note(&tree, "(func run");
    for (int i = 1; i < MANY_CONSTANTS; i++) {
        note(&tree, "(add 1");
        end = stpcpy(end, " i32.const 1 i32.add");
    }
    stpcpy(end, "))");
    char closers[MANY_CONSTANTS + 1] = "";
    note(&tree, "1%s", (char *)memset(closers, ')', MANY_CONSTANTS));
    return rig_load(rig, &(struct program_text){.tree = tree.text, .wat = wat});
}

static void dispose_at_first_enter(void *instrument, const tapvm_frame *frame)
{
    (void)frame;
    tapvm_instrument_dispose(*(tapvm_instrument **)instrument);
    *(tapvm_instrument **)instrument = NULL;
}

static void many_sites_that_fall_idle_cost_one_invalidation_and_do_not_stay(void **state)
{
    struct program *program = load_long_sum(*state);
    tapvm_instrument *passing[MANY_CONSTANTS - 1];
    struct counter staying = {0};
    for (unsigned i = 0; i < COUNT_OF(passing); i++) {
        attach_counter(program_probe(program, "run", "const", i), &staying);
        tapvm_instrument_options options = {.data = &passing[i],
                                            .on_enter = dispose_at_first_enter};
        passing[i] = attach_instrument(program_probe(program, "run", "add", i), options);
    }
    struct transcript invalidated = {0};
    record_invalidations(*state, &invalidated);
    assert_int_equal(program_run(program), MANY_CONSTANTS);
    for (size_t i = 0; i < COUNT_OF(passing); i++)
        assert_null(passing[i]);
    expect_transcript(&invalidated, "");

    for (int run = 1; run < 100; run++)
        assert_int_equal(program_run(program), MANY_CONSTANTS);
    expect_transcript(&invalidated, "run:idle probes");
    expect_counter(&staying, 100 * COUNT_OF(passing), 100 * COUNT_OF(passing), 0);
}

static void a_call_returns_with_its_value_after_the_callee_does(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct transcript seen = {0};
    record_nested_sites(program, "add", &seen);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">run >call >sum >add <add=13 <sum=13 <call=13 <run=13");
}

static void a_trap_is_an_exceptional_return_from_each_entered_site(void **state)
{
    struct program *program = rig_load(*state, &text_trap);
    struct transcript seen = {0};
    record_nested_sites(program, "div", &seen);
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_TRAP, "divide by zero");
    expect_transcript(&seen, ">run >call >sum >div !div !sum !call !run");
}

static void inspect_unwind(void *data, const tapvm_frame *frame, const tapvm_error *error)
{
    tapvm_value value;
    tapvm_frame_kill(frame, "too late");
    note(data, "%s, operands %d", tapvm_error_message(error),
         tapvm_frame_operand(frame, 0, &value));
}

static void an_exceptional_return_carries_the_trap_which_a_kill_cannot_replace(void **state)
{
    struct program *program = rig_load(*state, &text_trap);
    struct transcript seen = {0};
    attach_instrument(
        program_probe(program, "sum", "div", 0),
        (tapvm_instrument_options){.data = &seen, .on_exceptional_return = inspect_unwind});
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_TRAP, "divide by zero");
    expect_transcript(&seen, "integer divide by zero, operands 0");
}

static void note_any_return(void *data, const tapvm_frame *frame, const tapvm_error *error)
{
    note_site(data, frame);
    note(data, "%s", error ? "unwound" : "returned");
}

static void one_callback_hears_any_return_of_an_instrument_or_a_lite_probe(void **state)
{
    const struct program_text *texts[] = {&text_call, &text_trap};
    struct transcript seen = {0};
    tapvm_instrument_options options = {
        .size = sizeof options, .data = &seen, .on_any_return = note_any_return};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct program *program = rig_load(*state, texts[i]);
        attach_instrument(program_probe(program, "run", NULL, 0), options);
        assert_no_error(tapvm_probe_lite_with(program_function(program, "sum"),
                                              TAPVM_WHOLE_FUNCTION, &options));
        int32_t result;
        tapvm_error_free(program_try(program, 0, &result));
    }
    expect_transcript(&seen, "sum returned run returned sum unwound run unwound");
}

static void note_locals(void *data, const tapvm_frame *frame, const tapvm_error *error)
{
    (void)error;
    tapvm_value value;
    note_site(data, frame);
    for (uint32_t i = 0; tapvm_frame_local(frame, i, &value); i++)
        note(data, "%d", value.i32);
}

static void an_exceptional_return_shows_the_locals_as_the_trap_left_them(void **state)
{
    struct program *program = rig_load(
        *state,
        &(struct program_text){
            .wat = "(module (memory 1) (func $peek (param i32) (result i32) (local i32)"
                   "  (local.set 1 (i32.const 5)) (local.set 1 (i32.load (local.get 0)))"
                   "  (local.set 0 (i32.const 6)) (local.get 1))" FUNC_RUN
                   "(local i32) (local.set 0 (i32.const 9)) (call $peek (i32.const -8))))"});
    struct transcript seen = {0};
    tapvm_instrument_options options = {.data = &seen, .on_exceptional_return = note_locals};
    attach_instrument(program_probe(program, "peek", NULL, 0), options);
    attach_instrument(program_probe(program, "run", "call", 0), options);
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_TRAP, "out of bounds");
    expect_transcript(&seen, "peek -8 5 call 9");
}

static void a_thrown_exception_shows_the_locals_too(void **state)
{
    struct program *program = rig_load(
        *state, &(struct program_text){
                    .wat = "(module (tag $oops) (func $fail (param i32)"
                           "  (local.set 0 (i32.const 5)) (throw $oops))" FUNC_RUN
                           "(try (do (call $fail (i32.const 1))) (catch_all)) (i32.const 0)))"});
    struct transcript seen = {0};
    attach_instrument(
        program_probe(program, "fail", NULL, 0),
        (tapvm_instrument_options){.data = &seen, .on_exceptional_return = note_locals});
    program_run(program);
    expect_transcript(&seen, "fail 5");
}

static void kill_on_enter(void *data, const tapvm_frame *frame)
{
    (void)data;
    tapvm_frame_kill(frame, "out of fuel");
}

static void kill_on_return(void *data, const tapvm_frame *frame, const tapvm_value *results,
                           size_t result_count)
{
    (void)results, (void)result_count;
    kill_on_enter(data, frame);
}

static void a_kill_ends_the_call_and_is_no_exceptional_return(void **state)
{
    static const struct {
        const char *function, *part;
        bool on_return;
        const char *transcript;
    } cases[] = {
        {"sum", "add", false, ">run >call >sum >add"},
        {"sum", "add", true, ">run >call >sum >add <add=13"},
        {"sum", NULL, false, ">run >call >sum"},
        {"sum", NULL, true, ">run >call >sum >add <add=13 <sum=13"},
        {"run", "call", false, ">run >call"},
        {"run", "call", true, ">run >call >sum >add <add=13 <sum=13 <call=13"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct program *program = rig_load(*state, &text_call);
        tapvm_instrument *killer = attach_instrument(
            program_probe(program, cases[i].function, cases[i].part, 0),
            (tapvm_instrument_options){.on_enter = cases[i].on_return ? NULL : kill_on_enter,
                                       .on_return = kill_on_return});
        struct transcript seen = {0};
        record_nested_sites(program, "add", &seen);
        int32_t result;
        expect_failure(program_try(program, 0, &result), TAPVM_ERROR_KILLED, "out of fuel");
        expect_transcript(&seen, cases[i].transcript);
        tapvm_instrument_dispose(killer);
        assert_int_equal(program_run(program), 13);
    }
}

static void a_lite_receiver_can_kill(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    tapvm_function *run = program_function(program, "run");
    assert_no_error(tapvm_probe_lite(run, offset_of(run, "add", 0), kill_on_enter, NULL));
    int32_t result;
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_KILLED, "out of fuel");
}

static void dispose_of_two(void *data, const tapvm_frame *frame)
{
    (void)frame;
    tapvm_instrument **doomed = data;
    tapvm_instrument_dispose(doomed[0]);
    tapvm_instrument_dispose(doomed[1]);
}

static void a_callback_can_dispose_of_its_own_instrument_and_of_another(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    tapvm_probe *add = program_probe(program, "run", "add", 0);
    struct counter disposed = {0}, kept = {0};
    tapvm_instrument *doomed[2];
    doomed[0] = attach_instrument(
        add, (tapvm_instrument_options){.data = doomed, .on_enter = dispose_of_two});
    doomed[1] = attach_counter(add, &disposed);
    attach_counter(add, &kept);
    assert_int_equal(program_run(program), 13);
    assert_int_equal(program_run(program), 13);
    expect_counter(&disposed, 0, 0, 0);
    expect_counter(&kept, 2, 2, 0);
}

struct latecomer {
    tapvm_probe *probe;
    struct counter counter;
};

static void attach_latecomer(void *data, const tapvm_frame *frame)
{
    (void)frame;
    struct latecomer *latecomer = data;
    if (latecomer->probe)
        attach_counter(latecomer->probe, &latecomer->counter);
    latecomer->probe = NULL;
}

static void a_return_goes_only_to_those_who_heard_the_enter(void **state)
{
    for (int whole_function = 0; whole_function < 2; whole_function++) {
        struct program *program = rig_load(*state, &text_call);
        struct counter early = {0};
        struct latecomer late = {program_probe(program, "run", whole_function ? NULL : "call", 0),
                                 {0}};
        attach_counter(late.probe, &early);
        attach_instrument(program_probe(program, "sum", "add", 0),
                          (tapvm_instrument_options){.data = &late, .on_enter = attach_latecomer});
        assert_int_equal(program_run(program), 13);
        expect_counter(&early, 1, 1, 0);
        expect_counter(&late.counter, 0, 0, 0);
        assert_int_equal(program_run(program), 13);
        expect_counter(&late.counter, 1, 1, 0);
    }
}

static void a_callback_can_instrument_the_next_instruction(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    struct latecomer late = {program_probe(program, "run", "const", 1), {0}};
    attach_instrument(program_probe(program, "run", "const", 0),
                      (tapvm_instrument_options){.data = &late, .on_enter = attach_latecomer});
    assert_int_equal(program_run(program), 13);
    expect_counter(&late.counter, 1, 1, 0);
}

struct reentry {
    struct program *program;
    size_t depth;
};

static void run_next_copy(void *data, const tapvm_frame *frame)
{
    (void)frame;
    struct reentry *reentry = data;
    if (++reentry->depth < reentry->program->copies.count)
        expect_13_from(reentry->program, reentry->depth);
}

static void a_callback_can_run_the_guest_again(void **state)
{
    struct reentry reentry = {rig_load(*state, &text_sum), 0};
    while (program_copy(reentry.program) < 19)
        continue;
    tapvm_probe *add = program_probe(reentry.program, "run", "add", 0);
    struct counter counter = {0};
    attach_instrument(add, (tapvm_instrument_options){.data = &reentry, .on_enter = run_next_copy});
    attach_counter(add, &counter);
    assert_int_equal(program_run(reentry.program), 13);
    expect_counter(&counter, 20, 20, 0);
}

static void a_probe_takes_any_number_of_instruments(void **state)
{
    enum {
        MANY = 30000
    };
    static tapvm_instrument *instruments[MANY];
    struct program *program = rig_load(*state, &text_sum);
    tapvm_probe *add = program_probe(program, "run", "add", 0);
    struct counter kept = {0}, disposed = {0};
    for (size_t i = 0; i < MANY; i++)
        instruments[i] = attach_counter(add, i % 3 ? &disposed : &kept);
    assert_int_equal(program_run(program), 13);
    for (size_t i = 0; i < MANY; i++)
        if (i % 3)
            tapvm_instrument_dispose(instruments[i]);
    assert_int_equal(program_run(program), 13);
    expect_counter(&kept, 2 * MANY / 3, 2 * MANY / 3, 0);
    expect_counter(&disposed, 2 * MANY / 3, 2 * MANY / 3, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH(instruments_come_and_go_and_follow_every_copy),
        IN_BOTH(one_lite_receiver_serves_two_sites_that_cannot_be_probed_again),
        IN_BOTH(a_lite_probe_exposes_no_probe_and_needs_no_return),
        IN_BOTH(a_probed_site_refuses_a_lite_probe),
        IN_BOTH(a_site_has_one_probe),
        IN_BOTH(a_failed_probing_names_the_site_and_changes_nothing),
        IN_TREE(a_wrapper_cannot_be_probed_but_what_it_wraps_can),
        IN_BOTH(only_a_change_of_needs_invalidates_and_only_that_function),
        IN_BOTH(many_sites_that_fall_idle_cost_one_invalidation_and_do_not_stay),
        IN_BOTH(a_call_returns_with_its_value_after_the_callee_does),
        IN_BOTH(a_trap_is_an_exceptional_return_from_each_entered_site),
        IN_BOTH(an_exceptional_return_carries_the_trap_which_a_kill_cannot_replace),
        IN_BOTH(one_callback_hears_any_return_of_an_instrument_or_a_lite_probe),
        IN_WASM(an_exceptional_return_shows_the_locals_as_the_trap_left_them),
        IN_WASM(a_thrown_exception_shows_the_locals_too),
        IN_BOTH(a_kill_ends_the_call_and_is_no_exceptional_return),
        IN_BOTH(a_lite_receiver_can_kill),
        IN_BOTH(a_callback_can_dispose_of_its_own_instrument_and_of_another),
        IN_BOTH(a_return_goes_only_to_those_who_heard_the_enter),
        IN_BOTH(a_callback_can_instrument_the_next_instruction),
        IN_BOTH(a_callback_can_run_the_guest_again),
        IN_BOTH(a_probe_takes_any_number_of_instruments),
    };
    return cmocka_run_group_tests_name("probes", tests, NULL, NULL);
}
