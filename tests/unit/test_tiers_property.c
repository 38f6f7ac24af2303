/*
 * On generated programs, both levels and the stress mode do what the interpreter does: the same
 * results, traps, backtraces, memory, counts and events. SEEDS=N tries more programs, and an
 * argument such as "counts*" picks tests.
 */
#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <tapvm/probe.h>

#include "tests/unit/support/comparison.h"
#include "tests/unit/support/wat.h"

#define PROBED_ONE_IN 12
#define KILLED_ONE_IN 400
#define ONE_SHOT_ONE_IN 150
#define MOST_ONE_SHOTS 32

struct mode {
    const char *label;
    tapvm_tiering tiering;
    bool is_stressed, forces_level_2;
    uint64_t seeds;
};

static const struct mode compiled = {"compiled", TAPVM_TIERING_COMPILED, false, false, 15};
static const struct mode optimised = {"optimised", TAPVM_TIERING_COMPILED, false, true, 10};
static const struct mode briefly = {"optimised", TAPVM_TIERING_COMPILED, false, true, 4};
static const struct mode stress = {"stress", TAPVM_TIERING_AUTO, true, false, 15};

/* Proof that the compiler took part, over all the seeds of one test. */
static atomic_uint heard[TAPVM_COMPILE_INVALIDATED + 1];
static atomic_uint heard_at_level_2[COUNT_OF(heard)];

static void note_compilation(void *data, const tapvm_compilation *event)
{
    (void)data;
    heard[event->event]++;
    heard_at_level_2[event->event] += event->level == 2;
    if (event->event == TAPVM_COMPILE_FAILED)
        print_error("cannot compile %s: %s\n", tapvm_function_name(event->function), event->reason);
}

static const tapvm_tracer_options witness = {.size = sizeof witness,
                                             .on_compilation = note_compilation};

/* One program, to be run in the interpreter and then in the test's mode. */
struct trial {
    const struct mode *mode;
    uint64_t seed;
    binary program;
};

static void expect_same_outcome(const struct trial *trial, struct setup reference,
                                struct setup subject)
{
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, trial->seed + 1);
    reference.tiering = TAPVM_TIERING_INTERPRETED;
    subject.tiering = trial->mode->tiering;
    subject.stress_seed = trial->mode->is_stressed ? seed : NULL;
    subject.forces_level_2 = trial->mode->forces_level_2;
    subject.profile_seed = trial->seed % 4 ? trial->seed : 0;
    subject.witness = &witness;
    char *expected = program_outcome(&trial->program, &reference);
    expect_outcome(trial->seed, &trial->program, expected, trial->mode->label, subject);
    free(expected);
}

static void for_each_program(void **state, binary (*generate)(uint64_t seed),
                             void (*check)(const struct trial *trial))
{
    const struct mode *mode = *state;
    for (size_t i = 0; i < COUNT_OF(heard); i++)
        heard[i] = heard_at_level_2[i] = 0;
    for (uint64_t seed = 0; seed < seed_count(mode->seeds); seed++) {
        struct trial trial = {mode, seed, generate(seed)};
        check(&trial);
        if (heard[TAPVM_COMPILE_FAILED])
            fail_on(seed, &trial.program);
        free(trial.program.items);
    }
    assert_true(heard[TAPVM_COMPILE_DONE] > 0);
    assert_true(!mode->is_stressed || heard_at_level_2[TAPVM_COMPILE_DEOPT] > 0);
    if (mode->forces_level_2)
        assert_int_equal(heard_at_level_2[TAPVM_COMPILE_DONE], heard[TAPVM_COMPILE_DONE]);
    assert_int_equal(heard[TAPVM_COMPILE_QUEUED],
                     heard[TAPVM_COMPILE_DONE] + heard[TAPVM_COMPILE_UNQUEUED]);
}

static void for_each_seed(void **state, void (*check)(const struct trial *trial))
{
    for_each_program(state, generate_program, check);
}

static void expect_deoptimisations(void **state)
{
    const struct mode *mode = *state;
    assert_true((mode->forces_level_2 ? heard_at_level_2 : heard)[TAPVM_COMPILE_DEOPT] > 0);
}

static void check_outcome(const struct trial *trial)
{
    expect_same_outcome(trial, (struct setup){0}, (struct setup){0});
}

static void results_traps_and_memory_are_the_interpreters(void **state)
{
    for_each_seed(state, check_outcome);
}

static void check_counts(const struct trial *trial)
{
    struct counts expected = {0}, actual = {0};
    tapvm_tracer_options reference = counting_into(&expected), subject = counting_into(&actual);
    expect_same_outcome(trial, (struct setup){.tracer = &reference},
                        (struct setup){.tracer = &subject});
    if (report_differences(&expected, &actual))
        fail_on(trial->seed, &trial->program);
}

struct snapshots {
    struct counts counts;
    uint64_t hash; /* of the counts at each host call */
};

static void take_snapshot(void *data, tapvm_instrumenter *instrumenter)
{
    struct snapshots *snapshots = data;
    tapvm_instrumenter_collect(instrumenter);
    for (size_t function = 0; function < MAX_FUNCTIONS; function++)
        for (size_t opcode = 0; opcode < OPCODE_COUNT; opcode++)
            snapshots->hash = snapshots->hash * 31 + snapshots->counts.executed[function][opcode];
}

static void check_snapshots(const struct trial *trial)
{
    struct snapshots expected = {0}, actual = {0};
    tapvm_tracer_options reference = counting_into(&expected.counts);
    tapvm_tracer_options subject = counting_into(&actual.counts);
    expect_same_outcome(
        trial, (struct setup){.tracer = &reference, .in_host = take_snapshot, .data = &expected},
        (struct setup){.tracer = &subject, .in_host = take_snapshot, .data = &actual});
    if (report_differences(&expected.counts, &actual.counts) || expected.hash != actual.hash)
        fail_on(trial->seed, &trial->program);
}

static void counts_are_the_interpreters_in_each_host_call_and_at_the_end(void **state)
{
    for_each_seed(state, check_snapshots);
}

static void check_outcome_and_counts(const struct trial *trial)
{
    check_outcome(trial);
    check_counts(trial);
}

static void each_access_that_faults_traps_where_it_does_in_the_interpreter(void **state)
{
    for_each_program(state, generate_accesses, check_outcome_and_counts);
}

static void affine_loops_compute_trap_and_count_as_in_the_interpreter(void **state)
{
    for_each_program(state, generate_loops, check_outcome_and_counts);
}

static void check_twins(const struct trial *trial)
{
    struct counts expected = {0}, actual = {0};
    tapvm_tracer_options reference = counting_into(&expected), subject = counting_into(&actual);
    enum runs runs = trial->seed % 4 == 2 ? TRACED_THEN_PLAIN : PLAIN_THEN_TRACED;
    expect_same_outcome(trial, (struct setup){.tracer = &reference, .runs = runs},
                        (struct setup){.tracer = &subject, .runs = runs});
    if (report_differences(&expected, &actual))
        fail_on(trial->seed, &trial->program);
}

static void a_twin_that_is_assembled_later_computes_traps_and_counts_alike(void **state)
{
    for_each_program(state, generate_program, check_twins);
    for_each_program(state, generate_accesses, check_twins);
}

/* A tracer of counts that comes or goes in each host call. */
struct visitor {
    struct counts counts;
    tapvm_tracer *tracer;
};

static void come_or_go(void *data, tapvm_instrumenter *instrumenter)
{
    struct visitor *visitor = data;
    tapvm_tracer_options options = counting_into(&visitor->counts);
    if (!visitor->tracer)
        return assert_no_error(tapvm_tracer_attach(instrumenter, &options, &visitor->tracer));
    tapvm_tracer_detach(visitor->tracer);
    visitor->tracer = NULL;
}

static void check_visits(const struct trial *trial)
{
    struct visitor expected = {0}, actual = {0};
    expect_same_outcome(trial, (struct setup){.in_host = come_or_go, .data = &expected},
                        (struct setup){.in_host = come_or_go, .data = &actual});
    if (report_differences(&expected.counts, &actual.counts))
        fail_on(trial->seed, &trial->program);
}

static void counts_hold_when_twins_take_turns_under_running_frames(void **state)
{
    for_each_seed(state, check_visits);
    expect_deoptimisations(state);
}

/* All that the observers of one run saw, as text. */
struct diary {
    uint64_t random; /* picks the sites, and the events that kill */
    struct counts counts;
    FILE *file;
    char *text;
    size_t size;
};

/* The bits of a NaN and the address behind a reference may differ between runs. */
static void note_value(FILE *file, const tapvm_value *value)
{
    if (type_is_reference(value->type))
        fputs(value->ref ? " ref" : " null", file);
    else if (value->type == TAPVM_I32 || value->type == TAPVM_I64)
        fprintf(file, " %" PRId64, value->type == TAPVM_I32 ? value->i32 : value->i64);
    else if (isnan(value->type == TAPVM_F32 ? value->f32 : value->f64))
        fputs(" nan", file);
    else
        fprintf(file, " %a", value->type == TAPVM_F32 ? value->f32 : value->f64);
}

static void note_site(FILE *file, const char *event, const tapvm_frame *frame)
{
    const tapvm_instruction *instruction = tapvm_frame_instruction(frame);
    fprintf(file, "\n%s %s+%" PRIx32 " depth %" PRIu32, event,
            tapvm_function_name(tapvm_frame_function(frame)), instruction ? instruction->offset : 0,
            tapvm_frame_depth(frame));
}

static void on_enter(void *data, const tapvm_frame *frame)
{
    struct diary *diary = data;
    note_site(diary->file, "enter", frame);
    tapvm_value value;
    for (uint32_t i = 0; tapvm_frame_local(frame, i, &value); i++)
        note_value(diary->file, &value);
    fputs(" |", diary->file);
    for (uint32_t i = 0; tapvm_frame_operand(frame, i, &value); i++)
        note_value(diary->file, &value);
    if (next_random(&diary->random) % KILLED_ONE_IN == 0)
        tapvm_frame_kill(frame, "at random");
}

static void on_return(void *data, const tapvm_frame *frame, const tapvm_value *results,
                      size_t result_count)
{
    struct diary *diary = data;
    note_site(diary->file, "return", frame);
    for (size_t i = 0; i < result_count; i++)
        note_value(diary->file, &results[i]);
}

static void on_unwind(void *data, const tapvm_frame *frame, const tapvm_error *error)
{
    struct diary *diary = data;
    note_site(diary->file, tapvm_error_message(error), frame);
    tapvm_value value;
    for (uint32_t i = 0; tapvm_frame_local(frame, i, &value); i++)
        note_value(diary->file, &value);
}

static void on_function_return(void *data, const tapvm_frame *frame, bool unwound,
                               uint64_t duration_ns)
{
    (void)duration_ns;
    note_site(((struct diary *)data)->file, unwound ? "unwound" : "returned", frame);
}

static void on_hostcall(void *data, const tapvm_hostcall *call)
{
    fprintf(((struct diary *)data)->file, "\nhost from %s", tapvm_function_name(call->caller));
}

static void on_memory_grow(void *data, const tapvm_memory_growth *growth)
{
    fprintf(((struct diary *)data)->file, "\ngrow %s+%" PRIx32 " to %" PRIu64,
            tapvm_function_name(growth->function), growth->offset, growth->new_bytes);
}

static void on_trap(void *data, const tapvm_error *trap, tapvm_function *function, uint32_t offset)
{
    fprintf(((struct diary *)data)->file, "\ntrap %s+%" PRIx32 " %s", tapvm_function_name(function),
            offset, tapvm_error_message(trap));
}

struct placement {
    struct diary *diary;
    tapvm_function *function;
};

static void instrument_site(const struct placement *placement, uint32_t offset)
{
    bool hears_returns = next_random(&placement->diary->random) % 2;
    tapvm_instrument_options options = {.size = sizeof options,
                                        .data = placement->diary,
                                        .on_enter = on_enter,
                                        .on_return = hears_returns ? on_return : NULL,
                                        .on_exceptional_return = hears_returns ? on_unwind : NULL};
    tapvm_probe *probe;
    assert_no_error(tapvm_probe_at(placement->function, offset, &probe));
    assert_no_error(tapvm_instrument_attach(probe, &options, NULL));
}

static bool instrument_at_random(void *data, const tapvm_instruction *instruction)
{
    const struct placement *placement = data;
    if (next_random(&placement->diary->random) % PROBED_ONE_IN == 0)
        instrument_site(placement, instruction->offset);
    return true;
}

/* Some functions get nothing, so that they may be inlined beside those that are probed. */
static void instrument_unit(void *data, tapvm_unit *unit, uint64_t bytes, uint64_t duration_ns)
{
    (void)bytes, (void)duration_ns;
    struct diary *diary = data;
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++) {
        struct placement placement = {diary, tapvm_unit_function(unit, i)};
        uint64_t choice = next_random(&diary->random);
        if (tapvm_function_has_body(placement.function) && choice & 1)
            instrument_site(&placement, TAPVM_WHOLE_FUNCTION);
        if (choice & 2)
            assert_no_error(
                tapvm_function_instructions(placement.function, instrument_at_random, &placement));
    }
}

static void count_into_diary(void *data, const tapvm_counts *batch)
{
    counting_into(NULL).on_counts(&((struct diary *)data)->counts, batch);
}

static tapvm_tracer_options open_diary(struct diary *diary, uint64_t seed)
{
    *diary = (struct diary){.random = seed};
    diary->file = open_memstream(&diary->text, &diary->size);
    assert_non_null(diary->file);
    return (tapvm_tracer_options){.size = sizeof(tapvm_tracer_options),
                                  .data = diary,
                                  .on_function_return = seed % 3 ? NULL : on_function_return,
                                  .on_counts = seed % 2 ? count_into_diary : NULL,
                                  .on_hostcall_entry = on_hostcall,
                                  .on_memory_grow = on_memory_grow,
                                  .on_trap = on_trap,
                                  .on_unit_load = instrument_unit};
}

/* Prints the first line that differs. */
static bool diaries_differ(const char *expected, const char *actual)
{
    size_t line = 0, at = 0;
    for (; expected[at] && expected[at] == actual[at]; at++)
        line = expected[at] == '\n' ? at + 1 : line;
    if (expected[at] == actual[at])
        return false;
    print_error("expected: %.*s\nfound:    %.*s\n", (int)strcspn(expected + line, "\n"),
                expected + line, (int)strcspn(actual + line, "\n"), actual + line);
    return true;
}

static void compare_diaries(const struct trial *trial,
                            tapvm_tracer_options (*open)(struct diary *diary, uint64_t seed))
{
    struct diary expected, actual;
    tapvm_tracer_options reference = open(&expected, trial->seed);
    tapvm_tracer_options subject = open(&actual, trial->seed);
    expect_same_outcome(trial, (struct setup){.tracer = &reference},
                        (struct setup){.tracer = &subject});
    fclose(expected.file);
    fclose(actual.file);
    bool differ = diaries_differ(expected.text, actual.text) ||
                  report_differences(&expected.counts, &actual.counts);
    free(expected.text);
    free(actual.text);
    if (differ)
        fail_on(trial->seed, &trial->program);
}

static void check_events(const struct trial *trial)
{
    compare_diaries(trial, open_diary);
}

static void instruments_and_tracers_hear_what_they_do_in_the_interpreter(void **state)
{
    for_each_seed(state, check_events);
}

static void note_results(void *data, const tapvm_frame *frame, bool unwound, uint64_t duration_ns)
{
    on_function_return(data, frame, unwound, duration_ns);
    tapvm_value value;
    for (uint32_t i = 0; tapvm_frame_operand(frame, i, &value); i++)
        note_value(((struct diary *)data)->file, &value);
    /* A kill at the entry unwinds a frame that still shows its arguments. */
    assert_true(unwound || !tapvm_frame_local(frame, 0, &value));
}

/* So that the others may be inlined into these. */
static bool has_odd_index(void *data, tapvm_function *function)
{
    (void)data;
    return tapvm_function_id(function) % 2;
}

static tapvm_tracer_options open_diary_of_calls(struct diary *diary, uint64_t seed)
{
    tapvm_tracer_options options = open_diary(diary, seed);
    options.on_unit_load = NULL;
    options.select_function = seed % 4 ? has_odd_index : NULL;
    options.on_function_entry = on_enter;
    options.on_function_return = note_results;
    options.no_locals_at_return = true;
    return options;
}

static void check_calls(const struct trial *trial)
{
    compare_diaries(trial, open_diary_of_calls);
}

static void an_optimised_body_gives_its_probes_the_arguments_and_results(void **state)
{
    for_each_seed(state, check_calls);
}

struct one_shots {
    struct counts counts; /* first, for the counting tracer */
    uint64_t random;
    tapvm_function *function;
    tapvm_instrument *instruments[MOST_ONE_SHOTS];
    size_t count;
};

static void dispose_of_itself(void *instrument, const tapvm_frame *frame)
{
    (void)frame;
    tapvm_instrument_dispose(*(tapvm_instrument **)instrument);
}

static bool add_one_shot_at_random(void *data, const tapvm_instruction *instruction)
{
    struct one_shots *shots = data;
    if (shots->count == MOST_ONE_SHOTS || next_random(&shots->random) % ONE_SHOT_ONE_IN)
        return true;
    tapvm_instrument **place = &shots->instruments[shots->count++];
    tapvm_instrument_options options = {
        .size = sizeof options, .data = (void *)place, .on_enter = dispose_of_itself};
    tapvm_probe *probe;
    assert_no_error(tapvm_probe_at(shots->function, instruction->offset, &probe));
    assert_no_error(tapvm_instrument_attach(probe, &options, place));
    return true;
}

static void add_one_shots(void *data, tapvm_unit *unit, uint64_t bytes, uint64_t duration_ns)
{
    (void)bytes, (void)duration_ns;
    struct one_shots *shots = data;
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++) {
        shots->function = tapvm_unit_function(unit, i);
        assert_no_error(
            tapvm_function_instructions(shots->function, add_one_shot_at_random, shots));
    }
}

static void check_leaving(const struct trial *trial)
{
    struct counts expected = {0};
    struct one_shots shots = {.random = trial->seed};
    tapvm_tracer_options reference = counting_into(&expected);
    tapvm_tracer_options subject = counting_into(&shots.counts);
    subject.on_unit_load = add_one_shots;
    expect_same_outcome(trial, (struct setup){.tracer = &reference},
                        (struct setup){.tracer = &subject});
    if (report_differences(&expected, &shots.counts))
        fail_on(trial->seed, &trial->program);
}

static void counts_hold_when_a_frame_leaves_its_code_at_any_instruction(void **state)
{
    for_each_seed(state, check_leaving);
    expect_deoptimisations(state);
}

static void check_toggling(const struct trial *trial)
{
    struct toggler toggler = {.random = trial->seed};
    expect_same_outcome(trial, (struct setup){0},
                        (struct setup){.in_host = toggle_tracer, .data = &toggler});
}

static void attaching_and_detaching_under_running_frames_changes_no_outcome(void **state)
{
    for_each_seed(state, check_toggling);
    expect_deoptimisations(state);
}

/* A tracer of instructions that arrives under running frames, and leaves when their call ends. */
struct latecomer {
    struct counts counts;
    tapvm_instrumenter *instrumenter;
    tapvm_tracer *tracer;
    bool (*select_opcode)(void *data, const tapvm_opcode *opcode);
};

static void prepare_latecomer(void *data, tapvm_instrumenter *instrumenter)
{
    struct latecomer *latecomer = data;
    tapvm_tracer_detach(latecomer->tracer);
    latecomer->tracer = NULL;
    latecomer->instrumenter = instrumenter;
}

static void arrive(struct latecomer *latecomer)
{
    tapvm_tracer_options options = tracing_into(&latecomer->counts);
    options.on_function_entry = NULL;
    options.select_opcode = latecomer->select_opcode;
    if (!latecomer->tracer)
        assert_no_error(tapvm_tracer_attach(latecomer->instrumenter, &options, &latecomer->tracer));
}

static void arrive_in_host(void *latecomer, tapvm_instrumenter *instrumenter)
{
    (void)instrumenter;
    arrive(latecomer);
}

static void check_arrival_in_call(const struct trial *trial)
{
    struct latecomer expected = {0}, actual = {0};
    struct setup reference = {
        .before_call = prepare_latecomer, .in_host = arrive_in_host, .data = &expected};
    struct setup subject = reference;
    subject.data = &actual;
    expect_same_outcome(trial, reference, subject);
    if (report_differences(&expected.counts, &actual.counts))
        fail_on(trial->seed, &trial->program);
}

static void a_tracer_that_arrives_during_a_call_hears_all_that_follows_it(void **state)
{
    for_each_seed(state, check_arrival_in_call);
    expect_deoptimisations(state);
}

static bool marks_a_turn(void *data, const tapvm_opcode *opcode)
{
    (void)data;
    return opcode == &opcode_rows[OP_NOP];
}

/* No poll follows a growth, so this stands for a tracer that arrives from another thread. */
static void arrive_in_growth(void *latecomer, const tapvm_memory_growth *growth)
{
    (void)growth;
    arrive(latecomer);
}

/*
 * The interpreter polls only on a loop's back edge, so a latecomer there misses the first turn.
 * The reference is therefore attached all along, and ignores what comes before a growth.
 */
struct turns {
    struct counts counts;
    bool has_grown;
};

static void forget_growth(void *data, tapvm_instrumenter *instrumenter)
{
    (void)instrumenter;
    ((struct turns *)data)->has_grown = false;
}

static void note_growth(void *data, const tapvm_memory_growth *growth)
{
    (void)growth;
    ((struct turns *)data)->has_grown = true;
}

static void count_turn(void *data, const tapvm_frame *frame)
{
    struct turns *turns = data;
    if (turns->has_grown)
        tracing_into(NULL).on_instruction(&turns->counts, frame);
}

static void check_arrival_between_calls(const struct trial *trial)
{
    struct turns expected = {0};
    struct latecomer actual = {.select_opcode = marks_a_turn};
    tapvm_tracer_options first = {.size = sizeof first,
                                  .data = &expected,
                                  .on_memory_grow = note_growth,
                                  .on_instruction = count_turn,
                                  .select_opcode = marks_a_turn};
    tapvm_tracer_options second = {
        .size = sizeof second, .data = &actual, .on_memory_grow = arrive_in_growth};
    expect_same_outcome(
        trial, (struct setup){.tracer = &first, .before_call = forget_growth, .data = &expected},
        (struct setup){.tracer = &second, .before_call = prepare_latecomer, .data = &actual});
    if (report_differences(&expected.counts, &actual.counts))
        fail_on(trial->seed, &trial->program);
}

static void a_tracer_that_arrives_between_calls_hears_every_later_turn_of_a_loop(void **state)
{
    for_each_seed(state, check_arrival_between_calls);
    expect_deoptimisations(state);
}

/* Whichever callee the seed's profile names, the guard both passes and fails. */
static binary calls_through_a_table(uint64_t seed)
{
    (void)seed;
    static const char text[] =
        "(module (import \"host\" \"step\" (func $step (param i32 i64) (result i64)))"
        "(type $t (func (param i32) (result i64 i32))) (memory (export \"memory\") 1)"
        "(tag $odd (param i32)) (global $n (mut i32) (i32.const 0))"
        "(table funcref (elem $asks $throws $divides))"
        "(func $asks (type $t) (call $step (local.get 0) (i64.const 5)) (local.get 0))"
        "(func $throws (type $t) (call $step (local.get 0) (i64.const 6)) (local.get 0)"
        "  (if (i32.and (local.get 0) (i32.const 1)) (then (throw $odd (local.get 0)))))"
        "(func $divides (type $t) (call $step (local.get 0) (i64.const 7))"
        "  (i32.div_u (i32.const 99) (i32.rem_u (local.get 0) (i32.const 7))))"
        "(func (export \"run0\") (export \"run1\") (export \"run2\") (export \"run3\")"
        "  (result i64) (local $sum i64)"
        "  (loop $again (global.set $n (i32.add (global.get $n) (i32.const 1)))"
        "    local.get $sum"
        "    (try (result i64)"
        "      (do (call_indirect (type $t) (global.get $n)"
        "                                   (i32.rem_u (global.get $n) (i32.const 3)))"
        "          i64.extend_i32_u i64.sub)"
        "      (catch $odd i64.extend_i32_u))"
        "    i64.add local.set $sum"
        "    (br_if $again (i32.rem_u (global.get $n) (i32.const 10))))"
        "  local.get $sum))";
    binary program = {0};
    program.items = wat_bytes(text, WAT_CHECKED, &program.count);
    return program;
}

static void a_guarded_call_can_trap_throw_and_be_left_like_any_other(void **state)
{
    for_each_program(state, calls_through_a_table, check_outcome_and_counts);
    for_each_program(state, calls_through_a_table, check_arrival_in_call);
    for_each_program(state, calls_through_a_table, check_toggling);
    expect_deoptimisations(state);
}

#define IN_MODE(test, mode)                                                                        \
    ((struct CMUnitTest){#test " [" #mode "]", test, NULL, NULL, (void *)&(mode)})
#define AT_BOTH_LEVELS(test) IN_MODE(test, compiled), IN_MODE(test, optimised)
#define IN_ALL_MODES(test) AT_BOTH_LEVELS(test), IN_MODE(test, stress)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        IN_ALL_MODES(results_traps_and_memory_are_the_interpreters),
        IN_ALL_MODES(counts_are_the_interpreters_in_each_host_call_and_at_the_end),
        IN_ALL_MODES(instruments_and_tracers_hear_what_they_do_in_the_interpreter),
        IN_ALL_MODES(an_optimised_body_gives_its_probes_the_arguments_and_results),
        AT_BOTH_LEVELS(each_access_that_faults_traps_where_it_does_in_the_interpreter),
        IN_MODE(affine_loops_compute_trap_and_count_as_in_the_interpreter, briefly),
        IN_MODE(a_twin_that_is_assembled_later_computes_traps_and_counts_alike, briefly),
        IN_MODE(counts_hold_when_twins_take_turns_under_running_frames, briefly),
        IN_MODE(a_guarded_call_can_trap_throw_and_be_left_like_any_other, optimised),
        AT_BOTH_LEVELS(counts_hold_when_a_frame_leaves_its_code_at_any_instruction),
        AT_BOTH_LEVELS(a_tracer_that_arrives_during_a_call_hears_all_that_follows_it),
        AT_BOTH_LEVELS(a_tracer_that_arrives_between_calls_hears_every_later_turn_of_a_loop),
        IN_ALL_MODES(attaching_and_detaching_under_running_frames_changes_no_outcome),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
