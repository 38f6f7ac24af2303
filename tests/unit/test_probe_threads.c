/* Observers that come and go while guests run on other threads. `make test-threads` runs these. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tapvm/language.h>
#include <tapvm/tools.h>

#include "tests/unit/support/watch.h"

#define RUNNER_COUNT 3
/* A deadlock or a lost event ends the program by SIGALRM after this long. */
#define TIME_LIMIT_S 300

static void wait_until_at_least(const atomic_uint *value, unsigned least)
{
    while (*value < least)
        usleep(100);
}

/* A thread that runs one copy of a program: once, and then until it is stopped or fails. */
struct runner {
    struct program *program;
    size_t copy;
    pthread_t thread;
    atomic_bool stop;
    atomic_uint runs;
    unsigned wrong_results;
    tapvm_error *error;
};

static void *keep_running(void *data)
{
    struct runner *runner = data;
    do {
        int32_t result;
        runner->error = program_try(runner->program, runner->copy, &result);
        runner->wrong_results += !runner->error && result != 13;
        /* On few cores, let the thread under test have one. */
        if (++runner->runs % 64 == 0)
            usleep(1);
    } while (!runner->stop && !runner->error);
    return NULL;
}

static void start_runners(struct runner *runners, size_t count, struct program *program)
{
    for (size_t i = 0; i < count; i++)
        runners[i] = (struct runner){.program = program, .copy = program_copy(program)};
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&runners[i].thread, NULL, keep_running, &runners[i]), 0);
}

/* Returns their runs. */
static unsigned stop_runners(struct runner *runners, size_t count)
{
    unsigned runs = 0;
    for (size_t i = 0; i < count; i++) {
        runners[i].stop = true;
        pthread_join(runners[i].thread, NULL);
        runs += runners[i].runs;
    }
    for (size_t i = 0; i < count; i++) {
        assert_no_error(runners[i].error);
        assert_int_equal(runners[i].wrong_results, 0);
    }
    return runs;
}

static void instances_on_several_threads_are_heard_and_counted_exactly(void **state)
{
    struct rig *rig = *state;
    struct program *program = rig_load(rig, &text_call);
    struct counter counter = {0};
    struct totals totals = {.part = "const"};
    attach_counter(program_probe(program, "sum", "add", 0), &counter);
    tapvm_tracer *tracer =
        attach_tracer(rig, (tapvm_tracer_options){.data = &totals, .on_counts = add_to_totals});

    struct runner runners[RUNNER_COUNT];
    start_runners(runners, RUNNER_COUNT, program);
    for (unsigned round = 1; round <= 100; round++) {
        wait_until_at_least(&counter.returns, counter.returns + 20);
        tapvm_instrumenter_collect(rig->instrumenter);
    }
    unsigned runs = stop_runners(runners, RUNNER_COUNT);
    tapvm_tracer_detach(tracer);
    expect_counter(&counter, runs, runs, 0);
    assert_int_equal(totals.instructions, 2 * runs);
    assert_int_equal(totals.calls, 2 * runs);
}

static uint64_t take_adds(tapvm_histogram *histogram)
{
    tapvm_snapshot *snapshot;
    assert_no_error(tapvm_histogram_snapshot_and_reset(histogram, &snapshot));
    uint64_t adds = 0;
    const tapvm_snapshot_row *row;
    for (size_t i = 0; (row = tapvm_snapshot_row_at(snapshot, i)); i++)
        adds += strstr(row->opcode, "add") ? row->count : 0;
    tapvm_snapshot_free(snapshot);
    return adds;
}

static void resetting_a_histogram_under_running_guests_loses_and_repeats_nothing(void **state)
{
    struct rig *rig = *state;
    tapvm_histogram_options options = {.size = sizeof options, .groups = "thread,function"};
    tapvm_histogram *histogram;
    assert_no_error(tapvm_histogram_attach(rig->instrumenter, &options, &histogram));
    struct runner runners[RUNNER_COUNT];
    start_runners(runners, RUNNER_COUNT, rig_load(rig, &text_call));
    uint64_t adds = 0;
    for (unsigned round = 0; round < 100; round++) {
        wait_until_at_least(&runners[0].runs, runners[0].runs + 1);
        adds += take_adds(histogram);
    }
    unsigned runs = stop_runners(runners, RUNNER_COUNT);
    assert_int_equal(adds + take_adds(histogram), runs);
    tapvm_histogram_detach(histogram);
}

static void count_trapped(void *data, tapvm_probe *probe, const tapvm_frame *frame)
{
    (void)probe;
    count_enter(data, frame);
}

static void count_exit(void *data, const tapvm_frame *frame, bool unwound, uint64_t duration_ns)
{
    (void)frame, (void)unwound, (void)duration_ns;
    ((struct counter *)data)->returns++;
}

static void ignore_counts(void *data, const tapvm_counts *counts)
{
    (void)data, (void)counts;
}

/* Each counter is freed at once, so a sanitizer reports any callback that comes after. */
static void observe_briefly(struct rig *rig, tapvm_probe *probe, unsigned round)
{
    struct counter *counter = calloc(1, sizeof *counter);
    assert_non_null(counter);
    tapvm_tracer *tracer = NULL;
    tapvm_instrument *instrument = NULL;
    if (round % 4 == 0)
        instrument = attach_counter(probe, counter);
    else if (round % 4 == 1)
        tracer = attach_tracer(rig, (tapvm_tracer_options){.data = counter,
                                                           .on_instruction = count_enter,
                                                           .on_counts = ignore_counts});
    else if (round % 4 == 2)
        tracer = attach_tracer(rig, (tapvm_tracer_options){.data = counter,
                                                           .on_function_entry = count_enter,
                                                           .on_function_return = count_exit});
    else
        assert_no_error(tapvm_tag_trap_set(rig->instrumenter, tapvm_standard_tag(TAPVM_TAG_CALL),
                                           count_trapped, counter));

    wait_until_at_least(&counter->enters, 2);
    tapvm_tracer_detach(tracer);
    tapvm_instrument_dispose(instrument);
    if (!tracer && !instrument)
        assert_no_error(tapvm_tag_trap_clear(rig->instrumenter));
    assert_true(counter->returns <= counter->enters);
    free(counter);
}

static void observers_that_come_and_go_disturb_neither_the_guests_nor_one_that_stays(void **state)
{
    struct rig *rig = *state;
    assert_no_error(tapvm_prober_register_standard(rig->instrumenter, NULL, NULL));
    struct program *program = rig_load(rig, &text_call);
    tapvm_probe *call = program_probe(program, "run", "call", 0);
    struct counter stays = {0};
    attach_counter(call, &stays);

    struct runner runners[RUNNER_COUNT];
    start_runners(runners, RUNNER_COUNT, program);
    for (unsigned round = 0; round < 400; round++)
        observe_briefly(rig, call, round);
    unsigned runs = stop_runners(runners, RUNNER_COUNT);
    expect_counter(&stays, runs, runs, 0);
}

static void kill_guest(void *data, const tapvm_frame *frame)
{
    (void)data;
    tapvm_frame_kill(frame, "seen enough");
}

static tapvm_error *announce(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                             tapvm_value *results)
{
    (void)caller, (void)arguments, (void)results;
    ++*(atomic_uint *)data;
    return NULL;
}

static void another_thread_can_trace_count_and_kill_an_endless_loop(void **state)
{
    struct rig *rig = *state;
    atomic_uint started = 0;
    rig->hook = announce;
    rig->hook_data = &started;
    const char *wat = "(module " HOOK_IMPORT FUNC_RUN "(local i32) (call $hook (i32.const 0))"
                      "(loop (local.set 0 (i32.add (local.get 0) (i32.const 1))) (br 0))))";
    struct program *program = rig_load(rig, &(struct program_text){.wat = wat});
    struct runner runner;
    start_runners(&runner, 1, program);
    wait_until_at_least(&started, 1);

    for (unsigned round = 0; round < 3; round++) {
        struct counter counter = {0};
        tapvm_tracer *tracer = attach_tracer(
            rig, (tapvm_tracer_options){.data = &counter, .on_instruction = count_enter});
        wait_until_at_least(&counter.enters, 100);
        tapvm_tracer_detach(tracer);

        struct totals totals = {.part = "add"};
        tracer =
            attach_tracer(rig, (tapvm_tracer_options){.data = &totals, .on_counts = add_to_totals});
        while (totals.instructions < 100) {
            usleep(100);
            tapvm_instrumenter_collect(rig->instrumenter);
        }
        tapvm_tracer_detach(tracer);
        assert_int_equal(totals.calls, 0);
    }
    attach_instrument(program_probe(program, "run", "add", 0),
                      (tapvm_instrument_options){.on_enter = kill_guest});
    pthread_join(runner.thread, NULL);
    expect_failure(runner.error, TAPVM_ERROR_KILLED, "seen enough");
}

struct slow_callback {
    atomic_uint entered, released;
    bool finished; /* not atomic: only the detach orders it */
};

static void block_until_released(void *data, const tapvm_frame *frame)
{
    (void)frame;
    struct slow_callback *slow = data;
    slow->entered++;
    wait_until_at_least(&slow->released, 1);
    usleep(20000);
    slow->finished = true;
}

static void a_detach_waits_for_its_own_callbacks_and_for_no_others(void **state)
{
    struct slow_callback slow = {0};
    struct counter counter = {0};
    tapvm_tracer *quick = attach_tracer(
        *state, (tapvm_tracer_options){.data = &counter, .on_function_entry = count_enter});
    tapvm_tracer *blocked = attach_tracer(
        *state, (tapvm_tracer_options){.data = &slow, .on_function_entry = block_until_released});
    struct runner runner;
    start_runners(&runner, 1, rig_load(*state, &text_sum));
    wait_until_at_least(&slow.entered, 1);

    tapvm_tracer_detach(quick);
    slow.released++;
    tapvm_tracer_detach(blocked);
    assert_true(slow.finished);
    stop_runners(&runner, 1);
    assert_int_equal(counter.enters, 1);
}

static void a_forked_child_does_not_wait_for_its_parents_threads(void **state)
{
    struct slow_callback slow = {0};
    tapvm_tracer *blocked = attach_tracer(
        *state, (tapvm_tracer_options){.data = &slow, .on_function_entry = block_until_released});
    struct runner runner;
    start_runners(&runner, 1, rig_load(*state, &text_sum));
    wait_until_at_least(&slow.entered, 1);

    pid_t child = fork();
    if (child == 0) {
        alarm(TIME_LIMIT_S / 10);
        tapvm_tracer_detach(blocked);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    slow.released++;
    stop_runners(&runner, 1);
    assert_int_equal(status, 0);
}

/* One of a ring of threads. Once all are in their tracers, each detaches its victim. */
struct duellist {
    atomic_uint *arrived;
    unsigned count;
    tapvm_tracer *tracer;
    struct duellist *victim;
};

static void detach_victim(void *data, const tapvm_frame *frame)
{
    (void)frame;
    struct duellist *duellist = data;
    ++*duellist->arrived;
    wait_until_at_least(duellist->arrived, duellist->count);
    tapvm_tracer_detach(duellist->victim->tracer);
}

static void threads_that_detach_the_tracers_each_other_is_in_do_not_deadlock(void **state)
{
    for (unsigned count = 2; count <= RUNNER_COUNT; count++) {
        atomic_uint arrived = 0;
        struct duellist ring[RUNNER_COUNT];
        struct program *programs[RUNNER_COUNT];
        struct runner runners[RUNNER_COUNT];
        for (unsigned i = 0; i < count; i++) {
            programs[i] = rig_load(*state, &text_sum);
            ring[i] = (struct duellist){&arrived, count, NULL, &ring[(i + 1) % count]};
            ring[i].tracer =
                attach_tracer(*state, (tapvm_tracer_options){.data = &ring[i],
                                                             .unit = programs[i]->unit,
                                                             .on_function_entry = detach_victim});
        }
        for (unsigned i = 0; i < count; i++)
            start_runners(&runners[i], 1, programs[i]);
        stop_runners(runners, count);
        assert_int_equal(arrived, count);
    }
}

static void a_tracer_can_detach_itself_on_several_threads_at_once(void **state)
{
    atomic_uint arrived = 0;
    struct duellist self = {&arrived, RUNNER_COUNT, NULL, &self};
    self.tracer = attach_tracer(
        *state, (tapvm_tracer_options){.data = &self, .on_function_entry = detach_victim});
    struct runner runners[RUNNER_COUNT];
    start_runners(runners, RUNNER_COUNT, rig_load(*state, &text_sum));
    stop_runners(runners, RUNNER_COUNT);
    assert_int_equal(arrived, RUNNER_COUNT);
}

struct meddler {
    tapvm_instrumenter *instrumenter;
    atomic_bool stop;
    atomic_uint rounds;
    tapvm_error *error;
};

/* Does what reaches every unit, over and over. */
static void *meddle(void *data)
{
    struct meddler *meddler = data;
    tapvm_tracer_options options = {.size = sizeof options, .on_counts = ignore_counts};
    while (!meddler->stop && !meddler->error) {
        tapvm_tracer *tracer;
        tapvm_prober *prober = NULL;
        tapvm_probe_list found = {0};
        meddler->error = tapvm_tracer_attach(meddler->instrumenter, &options, &tracer);
        if (!meddler->error)
            meddler->error = tapvm_prober_register_standard(meddler->instrumenter, NULL, &prober);
        if (!meddler->error)
            meddler->error = tapvm_probes_at_line(meddler->instrumenter, NULL, 1, &found);
        free(found.items);
        tapvm_prober_unregister(prober);
        tapvm_tracer_detach(tracer);
        if (++meddler->rounds % 16 == 0)
            usleep(1);
    }
    return NULL;
}

static void units_load_and_unload_while_another_thread_visits_them(void **state)
{
    struct rig *rig = *state;
    struct totals totals = {.part = "add"};
    tapvm_tracer *tracer =
        attach_tracer(rig, (tapvm_tracer_options){.data = &totals, .on_counts = add_to_totals});
    struct meddler meddler = {.instrumenter = rig->instrumenter};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, meddle, &meddler), 0);
    unsigned loads = 0;
    for (; loads < 30 || meddler.rounds < 100; loads++) {
        struct program *program = rig_load(rig, &text_call);
        assert_int_equal(program_run(program), 13);
        program_unload(program);
    }
    meddler.stop = true;
    pthread_join(thread, NULL);
    assert_no_error(meddler.error);
    tapvm_tracer_detach(tracer);
    assert_int_equal(totals.instructions, loads);
}

static void two_engines_run_and_are_observed_at_once(void **state)
{
    struct rig *rigs[] = {*state, rig_new(((struct rig *)*state)->language)};
    struct runner runners[2];
    struct counter counters[2] = {0};
    tapvm_probe *adds[2];
    for (size_t i = 0; i < 2; i++) {
        struct program *program = rig_load(rigs[i], &text_sum);
        adds[i] = program_probe(program, "run", "add", 0);
        attach_counter(adds[i], &counters[i]);
        start_runners(&runners[i], 1, program);
    }
    for (unsigned round = 0; round < 60; round++)
        observe_briefly(rigs[round % 2], adds[round % 2], round % 3);
    for (size_t i = 0; i < 2; i++) {
        unsigned runs = stop_runners(&runners[i], 1);
        expect_counter(&counters[i], runs, runs, 0);
    }
    rig_free(rigs[1]);
}

int main(void)
{
    alarm(TIME_LIMIT_S);
    const struct CMUnitTest tests[] = {
        IN_BOTH(instances_on_several_threads_are_heard_and_counted_exactly),
        IN_BOTH(resetting_a_histogram_under_running_guests_loses_and_repeats_nothing),
        IN_BOTH(observers_that_come_and_go_disturb_neither_the_guests_nor_one_that_stays),
        IN_WASM(another_thread_can_trace_count_and_kill_an_endless_loop),
        IN_BOTH(a_detach_waits_for_its_own_callbacks_and_for_no_others),
        IN_TREE(a_forked_child_does_not_wait_for_its_parents_threads),
        IN_BOTH(threads_that_detach_the_tracers_each_other_is_in_do_not_deadlock),
        IN_BOTH(a_tracer_can_detach_itself_on_several_threads_at_once),
        IN_BOTH(units_load_and_unload_while_another_thread_visits_them),
        IN_BOTH(two_engines_run_and_are_observed_at_once),
    };
    return cmocka_run_group_tests_name("probe threads", tests, NULL, NULL);
}
