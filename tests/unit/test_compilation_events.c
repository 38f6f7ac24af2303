/* Each compilation event, from a real cause, and what becomes of the code. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tapvm/tools.h>

#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/engines.h"
#include "probes/live/usdt/usdt_sites.h"
#include "probes/report/compilation_lines.h"
#include "tests/unit/support/eventually.h"
#include "tests/unit/support/watch.h"

#define TURNS 10000
#define COUNT_WITH(step)                                                                           \
    FUNC_RUN "(local i32) (loop $again"                                                            \
             "  (br_if $again (i32.ne (local.tee 0 " step ") (i32.const 10000)))) (local.get 0)))"

static const struct program_text text_loop = {
    .wat = "(module " HOOK_IMPORT COUNT_WITH("(i32.add (local.get 0) (call $hook (i32.const 1)))")};
static const struct program_text text_calls = {
    .wat = "(module (func $next (param i32) (result i32) (i32.add (local.get 0) (i32.const "
           "1)))" COUNT_WITH("(call $next (local.get 0))")};

/* What one function's jobs have done, from any thread. Words are "EVENT(CAUSE)"; deopts are only
 * counted. */
struct history {
    pthread_mutex_t lock;
    struct transcript transcript;
    atomic_uint heard[COMPILATION_EVENT_COUNT];
    atomic_uint inlined_calls;  /* in the latest code */
    atomic_bool holds_compiler; /* at a start, until it is cleared */
};

static void record(void *data, const tapvm_compilation *event)
{
    struct history *history = data;
    pthread_mutex_lock(&history->lock);
    if (event->event != TAPVM_COMPILE_DEOPT)
        note(&history->transcript, *event->cause ? "%s(%s)" : "%s",
             compilation_event_name(event->event), event->cause);
    pthread_mutex_unlock(&history->lock);
    history->heard[event->event]++;
    if (event->event == TAPVM_COMPILE_DONE)
        history->inlined_calls = event->inlined_calls;
    while (event->event == TAPVM_COMPILE_START && history->holds_compiler)
        usleep(1000);
}

static tapvm_tracer *follow(struct program *program, const char *function, struct history *history)
{
    *history = (struct history){.lock = PTHREAD_MUTEX_INITIALIZER};
    return attach_tracer(program->rig,
                         (tapvm_tracer_options){.data = history,
                                                .function = program_function(program, function),
                                                .on_compilation = record});
}

static void expect_history(struct history *history, const char *expected)
{
    pthread_mutex_lock(&history->lock);
    struct transcript copy = history->transcript;
    history->transcript = (struct transcript){0};
    pthread_mutex_unlock(&history->lock);
    expect_transcript(&copy, expected);
}

static void run_until(struct program *program, struct history *history,
                      tapvm_compilation_event event)
{
    assert_eventually(program_run(program) == TURNS && history->heard[event]);
}

static void an_invalidation_names_the_observer_behind_it(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    struct history history;
    tapvm_tracer *follower = follow(program, "run", &history);
    struct counter counter = {0};
    program_run(program);
    expect_history(&history, "queued start done");

    tapvm_instrument *instrument = attach_instrument(
        program_probe(program, "run", "add", 0),
        (tapvm_instrument_options){.data = &counter, .on_enter = count_enter, .name = "coverage"});
    program_run(program);
    tapvm_instrument_dispose(instrument);
    expect_history(&history, "invalidated(coverage) queued start done invalidated(coverage)");

    tapvm_tracer_detach(attach_tracer(
        *state, (tapvm_tracer_options){
                    .data = &counter, .name = "caller", .on_function_entry = count_enter}));
    assert_no_error(tapvm_probe_lite(program_function(program, "run"), TAPVM_WHOLE_FUNCTION,
                                     count_enter, &counter));
    program_run(program);
    program_unload(program);
    expect_history(&history, "invalidated(caller) invalidated(lite probe) queued start done "
                             "invalidated(module unload)");
    expect_counter(&counter, 2, 0, 0);
    tapvm_tracer_detach(follower);
}

static void an_instrument_invalidates_the_code_that_inlined_its_function(void **state)
{
    struct program *program = rig_load(*state, &text_calls);
    static struct history caller;
    tapvm_tracer *follower = follow(program, "run", &caller);
    /* Baseline code inlines nothing, so wait until its last version is replaced. */
    assert_eventually(program_run(program) == TURNS && caller.inlined_calls == 1 &&
                      caller.heard[TAPVM_COMPILE_INVALIDATED] + 1 ==
                          caller.heard[TAPVM_COMPILE_DONE]);
    unsigned replaced = caller.heard[TAPVM_COMPILE_INVALIDATED];

    struct counter counter = {0};
    attach_counter(program_probe(program, "next", "add", 0), &counter);
    assert_int_equal(caller.heard[TAPVM_COMPILE_INVALIDATED], replaced + 1);
    assert_int_equal(program_run(program), TURNS);
    expect_counter(&counter, TURNS, TURNS, 0);
    tapvm_tracer_detach(follower);
}

/* One job waits in the queue, behind another module's at which the compiler is held. */
struct jam {
    struct history blocker, waiter;
    struct program *waiting;
    tapvm_tracer *followers[2];
};

static void jam_begin(struct rig *rig, struct jam *jam)
{
    struct program *blocking = rig_load(rig, &text_loop);
    jam->waiting = rig_load(rig, &text_loop);
    jam->followers[0] = follow(blocking, "run", &jam->blocker);
    jam->followers[1] = follow(jam->waiting, "run", &jam->waiter);
    jam->blocker.holds_compiler = true;
    run_until(blocking, &jam->blocker, TAPVM_COMPILE_START);
    run_until(jam->waiting, &jam->waiter, TAPVM_COMPILE_QUEUED);
}

static void jam_end(struct jam *jam, const char *expected)
{
    jam->blocker.holds_compiler = false;
    assert_eventually(jam->waiter.heard[TAPVM_COMPILE_UNQUEUED]);
    expect_history(&jam->waiter, expected);
    tapvm_tracer_detach(jam->followers[0]);
    tapvm_tracer_detach(jam->followers[1]);
}

static void unloading_a_module_unqueues_its_jobs(void **state)
{
    static struct jam jam;
    jam_begin(*state, &jam);
    program_unload(jam.waiting);
    jam_end(&jam, "queued unqueued(module unload)");
}

static void an_instrument_unqueues_a_job_that_it_outdates(void **state)
{
    static struct jam jam;
    static struct counter counter;
    jam_begin(*state, &jam);
    attach_instrument(
        program_probe(jam.waiting, "run", "add", 0),
        (tapvm_instrument_options){.data = &counter, .on_enter = count_enter, .name = "coverage"});
    jam_end(&jam, "queued unqueued(coverage)");
}

static bool is_counting_after_a_round(void)
{
    pthread_mutex_lock(&engines_lock);
    engines_sync();
    bool is_counting = engines_status().counting;
    pthread_mutex_unlock(&engines_lock);
    return is_counting;
}

static void counting_waits_for_its_code_while_the_plain_code_runs(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    static struct history history;
    tapvm_tracer *follower = follow(program, "run", &history);
    program_run(program);
    expect_history(&history, "queued start done");

    history.holds_compiler = true;
    __atomic_store_n(&tapvm_function__count_semaphore, 1, __ATOMIC_RELAXED);
    assert_eventually(history.heard[TAPVM_COMPILE_START] == 2);
    assert_int_equal(program_run(program), 13);
    assert_false(is_counting_after_a_round());
    assert_int_equal(tapvm_function_needs(program_function(program, "run")), 0);

    history.holds_compiler = false;
    assert_eventually(tapvm_function_needs(program_function(program, "run")));
    assert_true(is_counting_after_a_round());
    program_run(program);
    expect_history(&history, "queued start done invalidated(function__count)");

    __atomic_store_n(&tapvm_function__count_semaphore, 0, __ATOMIC_RELAXED);
    assert_false(is_counting_after_a_round());
    program_run(program);
    expect_history(&history, "invalidated(function__count)");
    tapvm_tracer_detach(follower);
}

static void counting_does_not_wait_for_code_that_is_compiled_meanwhile(void **state)
{
    struct rig *rig = *state;
    bool (*is_ready)(void *) = instrumenter_runtime(rig->instrumenter)->counting_is_ready;
    struct program *program = rig_load(rig, &text_sum);
    program_run(program);
    assert_false(is_ready(rig->engine));

    struct program *later = rig_load(rig, &text_sum);
    static struct history history;
    tapvm_tracer *follower = follow(later, "run", &history);
    program_run(later);
    assert_eventually(is_ready(rig->engine));
    expect_history(&history, "queued start done");
    tapvm_tracer_detach(follower);
}

static void count_code(void *count, tapvm_function *function, const void *address, uint32_t bytes)
{
    (void)function, (void)address, (void)bytes;
    ++*(unsigned *)count;
}

static unsigned pieces_of_code(const struct rig *rig)
{
    unsigned count = 0;
    instrumenter_runtime(rig->instrumenter)->visit_machine_code(rig->engine, count_code, &count);
    return count;
}

static void retired_code_is_freed(void **state)
{
    struct program *program = rig_load(*state, &text_sum);
    struct counter counter = {0};
    tapvm_probe *probe = program_probe(program, "run", "add", 0);
    program_run(program);
    for (int i = 0; i < 20; i++) {
        tapvm_instrument *instrument = attach_counter(probe, &counter);
        program_run(program);
        assert_true(pieces_of_code(*state) >= 2);
        tapvm_instrument_dispose(instrument);
    }
    expect_counter(&counter, 20, 20, 0);
    assert_eventually(pieces_of_code(*state) == 1);
    program_unload(program);
    assert_int_equal(pieces_of_code(*state), 0);
}

static tapvm_error *dispose_under_the_frame(void *data, tapvm_instance *caller,
                                            const tapvm_value *arguments, tapvm_value *results)
{
    (void)caller, (void)arguments, (void)results;
    struct program *program = data;
    struct counter counter = {0};
    /* Each retires the probed code that is waiting for this very call, and sweeps. */
    for (int i = 0; i < 3; i++)
        tapvm_instrument_dispose(attach_counter(program_probe(program, "run", "add", 0), &counter));
    program->rig->hook = NULL;
    assert_int_equal(pieces_of_code(program->rig), 1);
    return NULL;
}

static void retired_code_stays_while_a_frame_is_in_it(void **state)
{
    struct rig *rig = *state;
    struct program *program = rig_load(rig, &text_loop);
    static struct history history;
    tapvm_tracer *follower = follow(program, "run", &history);
    struct counter counter = {0};
    attach_counter(program_probe(program, "run", NULL, 0), &counter);
    rig->hook = dispose_under_the_frame;
    rig->hook_data = program;
    assert_int_equal(program_run(program), TURNS);
    expect_counter(&counter, 1, 1, 0);
    assert_int_equal(history.heard[TAPVM_COMPILE_DEOPT], 1);
    tapvm_tracer_detach(follower);
}

static void the_log_keeps_to_its_scope(void **state)
{
    struct program *logged = rig_load(*state, &text_sum), *other = rig_load(*state, &text_call);
    char *text;
    size_t size;
    tapvm_compilation_log_options options = {
        .size = sizeof options, .unit = logged->unit, .file = open_memstream(&text, &size)};
    tapvm_compilation_log *log;
    assert_no_error(tapvm_compilation_log_attach(logged->rig->instrumenter, &options, &log));
    program_run(logged);
    program_run(other);
    assert_non_null(strstr(text, " done "));
    assert_no_error(tapvm_compilation_log_detach(log));
    assert_non_null(strstr(text, "n/a\n1 event, 0 lost\n"));
    fclose(options.file);
    free(text);
}

static void a_log_that_cannot_be_written_leaves_the_guest_alone(void **state)
{
    struct rig *rig = *state;
    tapvm_compilation_log_options options = {.size = sizeof options};
    tapvm_compilation_log *log;
    expect_failure(tapvm_compilation_log_attach(rig->instrumenter, &options, &log),
                   TAPVM_ERROR_USAGE, "needs a file");
    options.file = fopen("/dev/full", "w");
    assert_no_error(tapvm_compilation_log_attach(rig->instrumenter, &options, &log));
    assert_int_equal(program_run(rig_load(rig, &text_sum)), 13);
    expect_failure(tapvm_compilation_log_detach(log), TAPVM_ERROR_SYSTEM, "No space left");
    fclose(options.file);
}

#define COMPILED(test) RIG_TEST(test, "compiled", rig_compiled)
#define TIERED(test) RIG_TEST(test, "auto", rig_tiered)

int main(void)
{
    const struct CMUnitTest tests[] = {
        COMPILED(an_invalidation_names_the_observer_behind_it),
        TIERED(an_instrument_invalidates_the_code_that_inlined_its_function),
        TIERED(unloading_a_module_unqueues_its_jobs),
        TIERED(an_instrument_unqueues_a_job_that_it_outdates),
        COMPILED(counting_waits_for_its_code_while_the_plain_code_runs),
        COMPILED(counting_does_not_wait_for_code_that_is_compiled_meanwhile),
        COMPILED(retired_code_is_freed),
        COMPILED(retired_code_stays_while_a_frame_is_in_it),
        COMPILED(the_log_keeps_to_its_scope),
        COMPILED(a_log_that_cannot_be_written_leaves_the_guest_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
