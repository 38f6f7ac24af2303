/* Tracers in every language: their scope, what they invalidate, calls, and counts. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include <tapvm/language.h>

#include "probes/base/clock.h"
#include "probes/base/text.h"
#include "probes/core/instrumenter.h"
#include "tests/unit/support/watch.h"

static bool is_add(void *data, const tapvm_opcode *opcode)
{
    (void)data;
    return strstr(opcode->name, "add");
}

static bool is_sum(void *data, tapvm_function *function)
{
    (void)data;
    return strcmp(tapvm_function_name(function), "sum") == 0;
}

static void a_tracer_covers_a_function_a_unit_or_the_engine_with_its_future(void **state)
{
    struct program *first = rig_load(*state, &text_call);
    struct program *second = rig_load(*state, &text_call);
    const tapvm_tracer_options scopes[] = {
        {.function = program_function(first, "sum")},
        {.unit = first->unit},
        {.select_function = is_sum},
        {0},
    };
    static const unsigned entries[] = {1, 2, 3, 6};
    struct counter counters[COUNT_OF(scopes)] = {0};
    tapvm_tracer *tracers[COUNT_OF(scopes)];
    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        tapvm_tracer_options options = scopes[i];
        options.data = &counters[i];
        options.on_function_entry = count_enter;
        tracers[i] = attach_tracer(*state, options);
    }
    assert_int_equal(program_run(first), 13);
    assert_int_equal(program_run(second), 13);
    assert_int_equal(program_run(rig_load(*state, &text_call)), 13);

    program_unload(first);
    for (size_t i = 0; i < COUNT_OF(scopes); i++)
        tapvm_tracer_detach(tracers[i]);
    assert_int_equal(program_run(second), 13);
    assert_int_equal(program_run(rig_load(*state, &text_call)), 13);
    for (size_t i = 0; i < COUNT_OF(scopes); i++)
        assert_int_equal(counters[i].enters, entries[i]);
}

static void only_code_whose_needs_change_is_invalidated(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct transcript invalidated = {0}, seen = {0};
    record_invalidations(*state, &invalidated);
    tapvm_tracer_options options = {.data = &seen, .on_instruction = note_site};

    options.name = "adds";
    options.select_function = is_sum;
    options.select_opcode = is_add;
    tapvm_tracer *adds = attach_tracer(*state, options);
    expect_transcript(&invalidated, "sum:adds");
    tapvm_tracer_detach(attach_tracer(*state, options));
    expect_transcript(&invalidated, "");
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "add");

    tapvm_tracer *all = attach_tracer(
        *state, (tapvm_tracer_options){.name = "all", .data = &seen, .on_instruction = note_site});
    expect_transcript(&invalidated, "sum:all run:all");
    tapvm_tracer_detach(adds);
    attach_instrument(program_probe(program, "sum", "add", 0),
                      (tapvm_instrument_options){.data = &seen, .on_enter = note_site});
    expect_transcript(&invalidated, "");
    tapvm_tracer_detach(all);
    expect_transcript(&invalidated, "sum:all run:all");
    assert_int_equal(tapvm_function_needs(program_function(program, "run")), 0);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, "add");
}

static void names_are_read_only_when_asked_for_and_then_kept(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    tapvm_function *sum = tapvm_unit_function(program->unit, 1);
    struct totals totals = {.part = ""};
    tapvm_tracer *tracer =
        attach_tracer(*state, (tapvm_tracer_options){.data = &totals, .on_counts = add_to_totals});
    assert_int_equal(program_run(program), 13);
    tapvm_tracer_detach(tracer);
    assert_null(atomic_load(&sum->name));
    assert_string_equal(tapvm_function_name(sum), "sum");
    assert_ptr_equal(tapvm_function_name(sum), atomic_load(&sum->name));
}

static void function_ids_end_in_the_index_and_are_never_reused(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    uint64_t first = tapvm_function_id(program_function(program, "sum"));
    program_unload(program);
    uint64_t second = tapvm_function_id(program_function(rig_load(*state, &text_call), "sum"));
    assert_int_equal((uint32_t)first, 1);
    assert_int_equal((uint32_t)second, 1);
    assert_int_not_equal(first, second);
}

static void note_entry(void *data, const tapvm_frame *frame)
{
    assert_int_equal(tapvm_frame_thread(frame), gettid());
    note(data, ">%s@%u", tapvm_function_name(tapvm_frame_function(frame)),
         tapvm_frame_depth(frame));
}

static void note_exit(void *data, const tapvm_frame *frame, bool unwound, uint64_t duration_ns)
{
    (void)duration_ns;
    note(data, "%c%s@%u", unwound ? '!' : '<', tapvm_function_name(tapvm_frame_function(frame)),
         tapvm_frame_depth(frame));
}

static void trace_calls(struct rig *rig, struct transcript *seen)
{
    attach_tracer(rig, (tapvm_tracer_options){.data = seen,
                                              .on_function_entry = note_entry,
                                              .on_function_return = note_exit});
}

static void kill_guest(void *data, const tapvm_frame *frame)
{
    (void)data;
    tapvm_frame_kill(frame, "enough");
}

static void each_entry_has_one_return_however_the_call_ends(void **state)
{
    struct transcript seen = {0};
    trace_calls(*state, &seen);
    struct program *program = rig_load(*state, &text_call);
    assert_int_equal(program_run(program), 13);
    expect_transcript(&seen, ">run@1 >sum@2 <sum@2 <run@1");

    int32_t result;
    expect_failure(program_try(rig_load(*state, &text_trap), 0, &result), TAPVM_ERROR_TRAP, "zero");
    expect_transcript(&seen, ">run@1 >sum@2 !sum@2 !run@1");

    attach_tracer(
        *state, (tapvm_tracer_options){.select_function = is_sum, .on_function_entry = kill_guest});
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_KILLED, "enough");
    expect_transcript(&seen, ">run@1 >sum@2 !sum@2 !run@1");

    attach_instrument(program_probe(program, "sum", NULL, 0),
                      (tapvm_instrument_options){.on_enter = kill_guest});
    expect_failure(program_try(program, 0, &result), TAPVM_ERROR_KILLED, "enough");
    expect_transcript(&seen, ">run@1 !run@1");
}

struct late_tracer {
    struct rig *rig;
    struct transcript seen;
};

static void start_tracing_calls(void *data, const tapvm_frame *frame)
{
    (void)frame;
    struct late_tracer *late = data;
    trace_calls(late->rig, &late->seen);
}

static void a_tracer_hears_no_return_of_a_call_that_began_before_it(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct transcript early = {0};
    struct late_tracer late = {.rig = *state};
    trace_calls(*state, &early);
    attach_instrument(program_probe(program, "run", "call", 0),
                      (tapvm_instrument_options){.data = &late, .on_enter = start_tracing_calls});
    assert_int_equal(program_run(program), 13);
    expect_transcript(&early, ">run@1 >sum@2 <sum@2 <run@1");
    expect_transcript(&late.seen, ">sum@2 <sum@2");
}

static void sleep_a_millisecond(void *data, const tapvm_frame *frame)
{
    (void)data, (void)frame;
    for (uint64_t end_ns = now_ns() + NS_PER_MS; now_ns() < end_ns;)
        usleep(100);
}

static void keep_duration(void *data, const tapvm_frame *frame, bool unwound, uint64_t duration_ns)
{
    (void)frame, (void)unwound;
    *(uint64_t *)data = duration_ns;
}

static void a_return_tells_how_long_the_call_took(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    uint64_t duration_ns = 0;
    attach_instrument(program_probe(program, "run", "add", 0),
                      (tapvm_instrument_options){.on_enter = sleep_a_millisecond});
    attach_tracer(
        *state, (tapvm_tracer_options){.data = &duration_ns, .on_function_return = keep_duration});
    uint64_t start_ns = now_ns();
    assert_int_equal(program_run(program), 13);
    assert_in_range(duration_ns, NS_PER_MS, now_ns() - start_ns);
}

struct one_shot {
    tapvm_tracer *tracer;
    unsigned events;
};

static void detach_self(void *data, const tapvm_frame *frame)
{
    (void)frame;
    struct one_shot *shot = data;
    shot->events++;
    tapvm_tracer_detach(shot->tracer);
}

static void a_tracer_can_detach_itself(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct one_shot shot = {0};
    shot.tracer =
        attach_tracer(*state, (tapvm_tracer_options){.data = &shot, .on_instruction = detach_self});
    assert_int_equal(program_run(program), 13);
    assert_int_equal(shot.events, 1);
}

static tapvm_tracer *attach_totals(struct rig *rig, struct totals *totals)
{
    return attach_tracer(rig, (tapvm_tracer_options){.data = totals, .on_counts = add_to_totals});
}

static void each_counting_tracer_gets_exactly_its_own_window(void **state)
{
    struct rig *rig = *state;
    struct program *program = rig_load(rig, &text_call);
    struct totals a = {.part = "const"}, b = {.part = "const"};
    program_run(program);
    tapvm_tracer *tracer_a = attach_totals(rig, &a);
    program_run(program);
    tapvm_tracer *tracer_b = attach_totals(rig, &b);
    program_run(program);
    tapvm_instrumenter_collect(rig->instrumenter);
    tapvm_instrumenter_collect(rig->instrumenter);
    assert_int_equal(a.instructions, 4);
    program_run(program);
    tapvm_tracer_detach(tracer_a);
    program_run(program);
    program_run(program);
    tapvm_tracer_detach(tracer_b);
    program_run(program);
    assert_int_equal(a.instructions, 2 * 3);
    assert_int_equal(a.calls, 2 * 3);
    assert_int_equal(b.instructions, 2 * 4);
    assert_int_equal(b.calls, 2 * 4);
}

static void counts_are_narrowed_to_the_selected_functions_and_opcodes(void **state)
{
    struct program *program = rig_load(*state, &text_call);
    struct totals narrow = {.part = ""}, wide = {.part = ""};
    attach_totals(*state, &wide);
    tapvm_tracer *tracer = attach_tracer(*state, (tapvm_tracer_options){
                                                     .data = &narrow,
                                                     .select_function = is_sum,
                                                     .select_opcode = is_add,
                                                     .on_counts = add_to_totals,
                                                 });
    program_run(program);
    tapvm_tracer_detach(tracer);
    assert_int_equal(narrow.instructions, 1);
    assert_int_equal(narrow.calls, 1);
    assert_int_equal(wide.calls, 2);
}

static void expect_counts_to_equal_events(struct program *program, tapvm_error_kind kind)
{
    struct totals totals = {.part = ""};
    struct counter events = {0};
    int32_t result;
    tapvm_tracer *tracer = attach_totals(program->rig, &totals);
    expect_failure(program_try(program, 0, &result), kind, "");
    tapvm_tracer *each = attach_tracer(
        program->rig, (tapvm_tracer_options){.data = &events, .on_instruction = count_enter});
    expect_failure(program_try(program, 0, &result), kind, "");
    tapvm_tracer_detach(each);
    tapvm_tracer_detach(tracer);
    assert_int_not_equal(events.enters, 0);
    assert_int_equal(totals.instructions, 2 * events.enters);
    assert_int_equal(totals.calls, 2 * 2);
}

static void a_block_cut_short_by_a_trap_or_a_kill_counts_as_far_as_it_ran(void **state)
{
    expect_counts_to_equal_events(rig_load(*state, &text_trap), TAPVM_ERROR_TRAP);
    struct program *program = rig_load(*state, &text_call);
    attach_instrument(program_probe(program, "sum", "const", 1),
                      (tapvm_instrument_options){.on_enter = kill_guest});
    expect_counts_to_equal_events(program, TAPVM_ERROR_KILLED);
}

static void note_counts(void *data, const tapvm_counts *counts)
{
    note(data, "%s*%" PRIu64 "/%s/%u", tapvm_function_name(counts->function), counts->calls,
         tier_name(counts->tier), counts->thread);
}

static void counts_keep_their_tier_and_thread_and_stale_ones_are_dropped(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    struct transcript seen = {0};
    tapvm_counters *counters;
    assert_no_error(tapvm_counters_new(program->unit, 7, &counters));
    tapvm_function_begin_counting(program_function(program, "run"));
    tapvm_counters_array(counters, TAPVM_COMPILED)[0] += 100;

    attach_tracer(*state, (tapvm_tracer_options){.data = &seen, .on_counts = note_counts});
    tapvm_counters_array(counters, TAPVM_INTERPRETED)[0] += 1;
    tapvm_counters_array(counters, TAPVM_COMPILED)[0] += 2;
    tapvm_counters_move(counters, 8);
    tapvm_counters_array(counters, TAPVM_COMPILED)[0] += 3;
    tapvm_counters_free(counters);
    expect_transcript(&seen, "run*1/interpreted/7 run*2/compiled/7 run*3/compiled/8");
}

static void note_load(void *data, tapvm_unit *unit, uint64_t bytes, uint64_t duration_ns)
{
    (void)duration_ns;
    assert_int_not_equal(bytes, 0);
    note(data, "load:%s", tapvm_unit_name(unit));
}

static void note_unload(void *data, tapvm_unit *unit)
{
    note(data, "unload:%s", tapvm_unit_name(unit));
}

static void note_calls(void *data, const tapvm_counts *counts)
{
    note(data, "calls:%" PRIu64, counts->calls);
}

static void a_unit_is_heard_loading_and_after_its_last_counts_unloading(void **state)
{
    struct transcript seen = {0};
    tapvm_tracer *tracer = attach_tracer(*state, (tapvm_tracer_options){
                                                     .data = &seen,
                                                     .on_counts = note_calls,
                                                     .on_unit_load = note_load,
                                                     .on_unit_unload = note_unload,
                                                 });
    struct program *program = rig_load(*state, &text_sum);
    program_run(program);
    program_unload(program);
    tapvm_tracer_detach(tracer);
    expect_transcript(&seen, "load:guest calls:1 unload:guest");
}

static void two_engines_are_traced_apart(void **state)
{
    struct rig *rig = *state;
    struct rig *other = rig_new(rig->language);
    struct program *foreign = rig_load(other, &text_sum);
    struct counter counter = {0};
    tapvm_tracer_options options = {
        .size = sizeof options, .data = &counter, .on_function_entry = count_enter};
    attach_tracer(rig, options);
    assert_int_equal(program_run(foreign), 13);
    assert_int_equal(counter.enters, 0);

    tapvm_tracer *tracer;
    options.unit = foreign->unit;
    expect_failure(tapvm_tracer_attach(rig->instrumenter, &options, &tracer), TAPVM_ERROR_USAGE,
                   "another engine");
    rig_free(other);
    assert_int_equal(program_run(rig_load(rig, &text_sum)), 13);
    assert_int_equal(counter.enters, 1);
}

static void an_incomplete_language_is_refused(void **state)
{
    (void)state;
    tapvm_language language = {.size = sizeof language};
    tapvm_instrumenter *instrumenter;
    expect_failure(tapvm_instrumenter_new(&language, NULL, &instrumenter), TAPVM_ERROR_USAGE,
                   "must set describe");
    assert_null(instrumenter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH(a_tracer_covers_a_function_a_unit_or_the_engine_with_its_future),
        IN_BOTH(only_code_whose_needs_change_is_invalidated),
        IN_BOTH(names_are_read_only_when_asked_for_and_then_kept),
        IN_BOTH(function_ids_end_in_the_index_and_are_never_reused),
        IN_BOTH(each_entry_has_one_return_however_the_call_ends),
        IN_BOTH(a_tracer_hears_no_return_of_a_call_that_began_before_it),
        IN_BOTH(a_return_tells_how_long_the_call_took),
        IN_BOTH(a_tracer_can_detach_itself),
        IN_BOTH(each_counting_tracer_gets_exactly_its_own_window),
        IN_BOTH(counts_are_narrowed_to_the_selected_functions_and_opcodes),
        IN_BOTH(a_block_cut_short_by_a_trap_or_a_kill_counts_as_far_as_it_ran),
        IN_TREE(counts_keep_their_tier_and_thread_and_stale_ones_are_dropped),
        IN_BOTH(a_unit_is_heard_loading_and_after_its_last_counts_unloading),
        IN_BOTH(two_engines_are_traced_apart),
        cmocka_unit_test(an_incomplete_language_is_refused),
    };
    return cmocka_run_group_tests_name("tracers", tests, NULL, NULL);
}
