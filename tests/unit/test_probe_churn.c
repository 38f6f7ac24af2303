/*
 * A seeded property test. One run with an instrument on every site gives the script of all events.
 * In later runs the callbacks attach and dispose of observers at random, and what each instrument
 * hears must be exactly its part of the script, while a counting tracer must count the same.
 */
#include <stdlib.h>

#include "tests/unit/support/watch.h"

#define SEEDS 400
/* There each change of instruments waits for a compilation. */
#define COMPILED_SEEDS 25
#define MOST_SITES 128
#define NO_ENTER SIZE_MAX

enum kind {
    ENTER,
    RETURN,
    UNWIND,
    HOOK
};

struct site {
    struct play *play;
    tapvm_probe *probe;
    tapvm_instrument *instrument;
    size_t since; /* the first event after it was attached */
    bool hears_returns;
};

struct event {
    enum kind kind;
    const struct site *site; /* NULL for the hook */
    size_t enter;            /* the event that this one closes; an enter's own index */
    size_t enclosing;        /* for an enter, the one that was open */
};

struct play {
    struct program *program;
    struct site sites[MOST_SITES];
    size_t site_count;
    ARRAY(struct event) script;
    size_t open_enter; /* while writing the script */
    size_t next;       /* while following it */
    unsigned seed;     /* 0 while writing */
    unsigned random;
    size_t most_attached;
    tapvm_tracer *bystander;
    struct counter bystanders_counter;
};

static size_t below(struct play *play, size_t limit)
{
    play->random = play->random * 1664525 + 1013904223;
    return (size_t)((uint64_t)play->random * limit >> 32);
}

static void write_event(struct play *play, enum kind kind, const struct site *site)
{
    struct event event = {kind, site, play->open_enter, play->open_enter};
    if (kind == ENTER) {
        event.enter = play->open_enter = play->script.count;
    } else if (kind != HOOK) {
        assert_int_not_equal(event.enter, NO_ENTER);
        assert_ptr_equal(play->script.items[event.enter].site, site);
        play->open_enter = play->script.items[event.enter].enclosing;
    }
    assert_true(ARRAY_PUSH(&play->script, event));
}

/* Moves to the next event that somebody should hear. NULL if there is none. */
static const struct event *next_audible(struct play *play)
{
    while (play->next < play->script.count) {
        const struct event *event = &play->script.items[play->next++];
        const struct site *site = event->site;
        if (!site || (site->instrument && site->since <= event->enter &&
                      (event->kind == ENTER || site->hears_returns)))
            return event;
    }
    return NULL;
}

static void expect_next(struct play *play, enum kind kind, const struct site *site)
{
    const struct event *event = next_audible(play);
    if (event && event->kind == kind && event->site == site)
        return;
    fail_msg("seed %u, event %zu: heard kind %d at 0x%x, not kind %d at 0x%x", play->seed,
             play->next - 1, kind, site ? tapvm_probe_offset(site->probe) : 0,
             event ? (int)event->kind : -1,
             event && event->site ? tapvm_probe_offset(event->site->probe) : 0);
}

static void stir(struct play *play);

static void hear(struct play *play, enum kind kind, const struct site *site)
{
    if (play->seed == 0) {
        write_event(play, kind, site);
    } else {
        expect_next(play, kind, site);
        stir(play);
    }
}

static void hear_enter(void *data, const tapvm_frame *frame)
{
    (void)frame;
    hear(((struct site *)data)->play, ENTER, data);
}

static void hear_return(void *data, const tapvm_frame *frame, const tapvm_value *results,
                        size_t result_count)
{
    (void)frame, (void)results, (void)result_count;
    hear(((struct site *)data)->play, RETURN, data);
}

static void hear_unwind(void *data, const tapvm_frame *frame, const tapvm_error *error)
{
    (void)frame, (void)error;
    hear(((struct site *)data)->play, UNWIND, data);
}

static tapvm_error *hear_hook(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                              tapvm_value *results)
{
    (void)caller, (void)arguments, (void)results;
    hear(data, HOOK, NULL);
    return NULL;
}

static void listen_at(struct play *play, struct site *site, bool hears_returns)
{
    site->since = play->next;
    site->hears_returns = hears_returns;
    site->instrument = attach_instrument(
        site->probe, (tapvm_instrument_options){
                         .data = site,
                         .on_enter = hear_enter,
                         .on_return = hears_returns ? hear_return : NULL,
                         .on_exceptional_return = hears_returns ? hear_unwind : NULL,
                     });
}

static void stop_listening(struct site *site)
{
    tapvm_instrument_dispose(site->instrument);
    site->instrument = NULL;
}

static void ignore_counts(void *data, const tapvm_counts *counts)
{
    (void)data, (void)counts;
}

/* A tracer whose only part is to change the code under the instruments. */
static void toggle_bystander(struct play *play)
{
    tapvm_tracer_detach(play->bystander);
    size_t choice = below(play, 6);
    play->bystander =
        attach_tracer(play->program->rig, (tapvm_tracer_options){
                                              .data = &play->bystanders_counter,
                                              .on_instruction = choice == 0 ? count_enter : NULL,
                                              .on_function_entry = choice == 1 ? count_enter : NULL,
                                              .on_counts = choice == 2 ? ignore_counts : NULL,
                                          });
}

static void stir(struct play *play)
{
    if (below(play, 8) == 0)
        toggle_bystander(play);
    for (size_t changes = below(play, 3) * below(play, 12); changes > 0; changes--) {
        struct site *site = &play->sites[below(play, play->site_count)];
        stop_listening(site);
        if (below(play, play->site_count) < play->most_attached)
            listen_at(play, site, below(play, 4));
    }
}

struct probing {
    struct play *play;
    tapvm_function *function;
};

static void add_site(struct play *play, tapvm_function *function, uint32_t offset)
{
    if (!tapvm_can_probe(function, offset))
        return;
    assert_true(play->site_count < MOST_SITES);
    struct site *site = &play->sites[play->site_count++];
    site->play = play;
    assert_no_error(tapvm_probe_at(function, offset, &site->probe));
    listen_at(play, site, true);
}

static bool add_instruction(void *data, const tapvm_instruction *instruction)
{
    const struct probing *probing = data;
    add_site(probing->play, probing->function, instruction->offset);
    return true;
}

struct outcome {
    int32_t result; /* -1 for a trap */
    struct totals totals;
};

static struct outcome perform(struct play *play, bool counted)
{
    struct outcome outcome = {.totals.part = ""};
    tapvm_tracer *tracer = attach_tracer(
        play->program->rig, (tapvm_tracer_options){.data = &outcome.totals,
                                                   .on_counts = counted ? add_to_totals : NULL});
    tapvm_error *error = program_try(play->program, 0, &outcome.result);
    if (error) {
        expect_failure(error, TAPVM_ERROR_TRAP, "divide by zero");
        outcome.result = -1;
    }
    tapvm_tracer_detach(tracer);
    return outcome;
}

static void follow_script(struct play *play, unsigned seed, const struct outcome *expected)
{
    play->seed = play->random = seed;
    play->next = 0;
    play->most_attached = 1 + below(play, play->site_count / 2);
    for (size_t i = 0; i < play->site_count; i++)
        stop_listening(&play->sites[i]);
    stir(play);

    bool counted = seed % 2;
    struct outcome outcome = perform(play, counted);
    if (next_audible(play))
        fail_msg("seed %u: event %zu was never heard", seed, play->next - 1);
    assert_int_equal(outcome.result, expected->result);
    if (counted) {
        assert_int_equal(outcome.totals.instructions, expected->totals.instructions);
        assert_int_equal(outcome.totals.calls, expected->totals.calls);
    }
}

static void churn(struct rig *rig, const struct program_text *text, int32_t result)
{
    struct play play = {.program = rig_load(rig, text), .open_enter = NO_ENTER};
    rig->hook = hear_hook;
    rig->hook_data = &play;
    for (uint32_t i = 0; i < tapvm_unit_function_count(play.program->unit); i++) {
        struct probing probing = {&play, tapvm_unit_function(play.program->unit, i)};
        add_site(&play, probing.function, TAPVM_WHOLE_FUNCTION);
        assert_no_error(tapvm_function_instructions(probing.function, add_instruction, &probing));
    }
    struct outcome expected = perform(&play, true);
    assert_int_equal(expected.result, result);
    assert_int_equal(play.open_enter, NO_ENTER);

    unsigned seeds = play.program->rig->language == &rig_compiled ? COMPILED_SEEDS : SEEDS;
    for (unsigned seed = 1; seed <= seeds; seed++)
        follow_script(&play, seed, &expected);
    tapvm_tracer_detach(play.bystander);
    free(play.script.items);
}

/* Sums fib(0) to fib(4), with 1 more at each odd place, and divides by `divisor`. */
#define FIBONACCI_SUM(divisor)                                                                     \
    "(module " HOOK_IMPORT "(memory 1) (table funcref (elem $fib))"                                \
    "(func $fib (param i32) (result i32)"                                                          \
    "  (if (result i32) (i32.lt_u (local.get 0) (i32.const 2))"                                    \
    "    (then (call $hook (local.get 0)))"                                                        \
    "    (else (i32.add (call $fib (i32.sub (local.get 0) (i32.const 1)))"                         \
    "                   (call_indirect (param i32) (result i32)"                                   \
    "                     (i32.sub (local.get 0) (i32.const 2)) (i32.const 0))))))"                \
    "(func $odd (param i32) (result i32)"                                                          \
    "  (block (block (br_table 0 1 (i32.and (local.get 0) (i32.const 1))))"                        \
    "         (return (i32.const 0)))"                                                             \
    "  (block (result i32) (br_if 1 (i32.const 1) (local.get 0))))"                                \
    "(func $share (param i32) (result i32)"                                                        \
    "  (i32.div_u (i32.load (i32.const 8)) (call $hook (local.get 0))))" FUNC_RUN                  \
    "(local i32 i32)"                                                                              \
    "  (block (loop (br_if 1 (i32.eq (local.get 0) (i32.const 5)))"                                \
    "    (local.set 1 (i32.add (local.get 1)"                                                      \
    "      (i32.add (call $fib (local.get 0)) (call $odd (local.get 0)))))"                        \
    "    (local.set 0 (i32.add (local.get 0) (i32.const 1))) (br 0)))"                             \
    "  (i32.store (i32.const 8) (local.get 1)) (call $share (i32.const " #divisor "))))"

#define NESTED_SUMS(divisor)                                                                       \
    "(func two (add 1 (wrap 1))) (func four (add (call 0) (call 0)))"                              \
    "(func share (div (add (call 1) (add (call 1) 1)) " #divisor "))"                              \
    "(func run (add (call 2) (div (call 1) 5)))"

static void instruments_hear_exactly_their_windows_while_others_come_and_go(void **state)
{
    churn(*state, &(struct program_text){.tree = NESTED_SUMS(1), .wat = FIBONACCI_SUM(1)}, 9);
}

static void the_same_holds_when_the_guest_traps(void **state)
{
    churn(*state, &(struct program_text){.tree = NESTED_SUMS(0), .wat = FIBONACCI_SUM(0)}, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_BOTH(instruments_hear_exactly_their_windows_while_others_come_and_go),
        IN_BOTH(the_same_holds_when_the_guest_traps),
    };
    return cmocka_run_group_tests_name("probe churn", tests, NULL, NULL);
}
