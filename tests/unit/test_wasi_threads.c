/* Guests with threads: waiting, spawning, ending together, one WASI context, and exact counts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/wasi.h>

#include "tests/unit/support/eventually.h"
#include "tests/unit/support/host.h"
#include "tests/unit/support/wat.h"
#include "tests/unit/support/watch.h"
#include "vm/state/store.h"

#define WORKERS 4
#define TURNS 300

/* Addresses: 0 counts finished threads, 4 is a lock, 8 what it guards, 12 never changes. */
static const char guest_format[] =
    "(module"
    "  (import \"env\" \"memory\" (memory 1 4 shared))"
    "  (import \"wasi\" \"thread-spawn\" (func $spawn (param i32) (result i32)))"
    "  (import \"host\" \"arrive\" (func $arrive))"
    "  (import \"wasi_snapshot_preview1\" \"proc_exit\" (func $exit (param i32)))"
    "  (import \"wasi_snapshot_preview1\" \"fd_close\" (func $close (param i32) (result i32)))"
    "  (import \"wasi_snapshot_preview1\" \"fd_read\""
    "    (func $read (param i32 i32 i32 i32) (result i32)))"
    "  (import \"wasi_snapshot_preview1\" \"fd_readdir\""
    "    (func $readdir (param i32 i32 i32 i64 i32) (result i32)))"
    "  (import \"wasi_snapshot_preview1\" \"path_open\""
    "    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))"
    "  (func $lock"
    "    (loop (if (i32.atomic.rmw.xchg (i32.const 4) (i32.const 1)) (then"
    "      (drop (memory.atomic.wait32 (i32.const 4) (i32.const 1) (i64.const -1))) (br 1)))))"
    "  (func $unlock"
    "    (i32.atomic.store (i32.const 4) (i32.const 0))"
    "    (drop (memory.atomic.notify (i32.const 4) (i32.const 1))))"
    "  (func $sleep (export \"sleep\") (param i32) (result i32)"
    "    (i32.mul (memory.atomic.wait64 (i32.const 16) (i64.const 0) (i64.const -1))"
    "             (local.get 0)))"
    "  (func (export \"wake\") (param i32) (result i32)"
    "    (memory.atomic.notify (i32.const 16) (local.get 0)))"
    "  (func $read_input (export \"read\") (param i32) (result i32)"
    "    (i64.store (local.get 0) (i64.const 0x100000100))"
    "    (call $read (i32.const 0) (local.get 0) (i32.const 1) (i32.const 260)))"
    "  (func $work (param $argument i32) (local $turn i32) %s)"
    "  (func (export \"wasi_thread_start\") (param i32 i32)"
    "    (call $work (local.get 1))"
    "    (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))"
    "    (drop (memory.atomic.notify (i32.const 0) (i32.const 1))))"
    "  (func (export \"spawn\") (param i32) (result i32) (call $spawn (local.get 0)))"
    "  (func (export \"await\") (param i32) (result i32) (local $done i32)"
    "    (loop (if (i32.lt_u (local.tee $done (i32.atomic.load (i32.const 0))) (local.get 0)) (then"
    "      (drop (memory.atomic.wait32 (i32.const 0) (local.get $done) (i64.const -1))) (br 1))))"
    "    (i32.load (i32.const 8))))";

#define REPEAT(body)                                                                               \
    "(loop " body                                                                                  \
    " (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1)))"              \
    " (i32.const 300))))"
#define ADD_UNDER_LOCK                                                                             \
    "(call $lock) (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))"      \
    "(call $unlock)"

struct guest {
    struct host *host;
    tapvm_wasi *wasi;
    tapvm_instance *instance;
    int input[2];
    atomic_int arrivals;
};

static tapvm_error *arrive(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                           tapvm_value *results)
{
    (void)caller, (void)arguments, (void)results;
    ((struct guest *)data)->arrivals++;
    return NULL;
}

static tapvm_error *define_imports(void *guest, tapvm_store *store)
{
    return tapvm_store_define_function(store, "host", "arrive", "->", arrive, guest);
}

static void start(struct guest *guest, struct host *host, uint32_t max_threads, const char *work)
{
    *guest = (struct guest){.host = host};
    char *text;
    assert_true(asprintf(&text, guest_format, work) > 0);
    tapvm_module *module = wat_module(host->engine, text);
    free(text);
    assert_int_equal(pipe(guest->input), 0);
    assert_no_error(tapvm_wasi_new(&guest->wasi));
    assert_no_error(tapvm_wasi_set_stdio(guest->wasi, guest->input[0], -1, -1));
    assert_no_error(tapvm_wasi_add_directory(guest->wasi, "/dev", "/"));
    assert_no_error(tapvm_wasi_define(guest->wasi, host->store));
    tapvm_wasi_thread_options options = {.size = sizeof(options),
                                         .max_threads = max_threads,
                                         .define_imports = define_imports,
                                         .data = guest};
    assert_no_error(tapvm_wasi_define_threads(guest->wasi, host->store, module, &options));
    assert_no_error(define_imports(guest, host->store));
    assert_no_error(tapvm_instantiate(host->store, module, &guest->instance));
    tapvm_module_free(module);
}

static void finish(struct guest *guest)
{
    tapvm_store_free(guest->host->store);
    guest->host->store = NULL;
    tapvm_wasi_free(guest->wasi);
    close(guest->input[0]);
    close(guest->input[1]);
}

static void spawn(const struct guest *guest, int32_t count)
{
    for (int32_t i = 0; i < count; i++)
        assert_true(result_of(guest->instance, "spawn", i) > 0);
}

static unsigned count_stores(tapvm_engine *engine, bool only_waiting)
{
    unsigned count = 0;
    tapvm_store *store;
    engine_lock(engine);
    LIST_FOREACH(store, &engine->stores, link) {
        bool is_held = store_hold(store);
        count += !only_waiting || (is_held && store->wait);
        if (is_held)
            store_release(store);
    }
    engine_unlock(engine);
    return count;
}

static tapvm_tracer *attach(const struct host *host, tapvm_tracer_options options)
{
    tapvm_tracer *tracer;
    options.size = sizeof(options);
    assert_no_error(
        tapvm_tracer_attach(tapvm_engine_instrumenter(host->engine), &options, &tracer));
    return tracer;
}

static void ignore_entry(void *data, const tapvm_frame *frame)
{
    (void)data, (void)frame;
}

static void counts_equal_single_events_while_another_tracer_comes_and_goes(void **state)
{
    struct guest guest;
    start(&guest, *state, 0, REPEAT(ADD_UNDER_LOCK) "(call $arrive)");
    struct totals totals = {.part = ""};
    struct counter events = {0};
    tapvm_tracer *counting =
        attach(*state, (tapvm_tracer_options){.data = &totals, .on_counts = add_to_totals});
    tapvm_tracer *tracing =
        attach(*state, (tapvm_tracer_options){.data = &events, .on_instruction = count_enter});
    spawn(&guest, WORKERS);
    while (guest.arrivals < WORKERS)
        tapvm_tracer_detach(
            attach(*state, (tapvm_tracer_options){.on_function_entry = ignore_entry}));
    assert_int_equal(result_of(guest.instance, "await", WORKERS), WORKERS * TURNS);
    assert_eventually(count_stores(guest.host->engine, false) == 1);
    assert_no_error(tapvm_wasi_join_threads(guest.wasi, NULL));
    tapvm_tracer_detach(tracing);
    tapvm_tracer_detach(counting);
    assert_true(events.enters > WORKERS * TURNS * 20);
    assert_int_equal(totals.instructions, events.enters);
    finish(&guest);
}

static void counts_stay_exact_while_threads_change_between_kinds_of_code(void **state)
{
    struct guest guest;
    start(&guest, *state, 0, REPEAT(ADD_UNDER_LOCK) "(call $arrive)");
    struct totals totals = {.part = "i32.store"};
    struct counter events = {0};
    tapvm_tracer *counting =
        attach(*state, (tapvm_tracer_options){.data = &totals, .on_counts = add_to_totals});
    for (int round = 1; round <= 5; round++) {
        spawn(&guest, WORKERS);
        while (guest.arrivals < round * WORKERS)
            tapvm_tracer_detach(attach(
                *state, (tapvm_tracer_options){.data = &events, .on_instruction = count_enter}));
    }
    assert_int_equal(result_of(guest.instance, "await", 5 * WORKERS), 5 * WORKERS * TURNS);
    tapvm_tracer_detach(counting);
    assert_int_equal(totals.instructions, 5 * WORKERS * TURNS);
    finish(&guest);
}

static void a_tracer_that_comes_during_a_wait_counts_all_that_follows_it(void **state)
{
    struct guest guest;
    start(&guest, *state, 0, "(drop (call $sleep (i32.const 1)))");
    spawn(&guest, WORKERS);
    assert_eventually(count_stores(guest.host->engine, true) == WORKERS);
    struct totals totals = {.part = "i32.mul"};
    tapvm_tracer *counting =
        attach(*state, (tapvm_tracer_options){.data = &totals, .on_counts = add_to_totals});
    assert_int_equal(result_of(guest.instance, "wake", 0), 0);
    assert_int_equal(result_of(guest.instance, "wake", 1), 1);
    assert_int_equal(result_of(guest.instance, "wake", -1), WORKERS - 1);
    result_of(guest.instance, "await", WORKERS);
    tapvm_tracer_detach(counting);
    assert_int_equal(totals.instructions, WORKERS);
    finish(&guest);
}

static void *interrupt_once_waiting(void *data)
{
    const struct host *host = data;
    while (!count_stores(host->engine, true))
        usleep(1000);
    tapvm_store_interrupt(host->store);
    return NULL;
}

static void an_interrupt_ends_a_wait_and_leaves_no_waiter_behind(void **state)
{
    struct guest guest;
    start(&guest, *state, 0, "");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, interrupt_once_waiting, *state), 0);
    tapvm_error *error = failure_of(guest.instance, "sleep", 1);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(tapvm_error_kind_of(error), TAPVM_ERROR_KILLED);
    assert_string_equal(tapvm_error_frame(error, 0)->function, "sleep");
    tapvm_error_free(error);
    assert_int_equal(result_of(guest.instance, "wake", 1), 0);
    finish(&guest);
}

/* By its argument, a thread spins, waits or reads; the fourth waits for those, and then fails. */
#define STAY_OR(failure)                                                                           \
    "(call $arrive)"                                                                               \
    "(if (i32.eqz (local.get 0)) (then (loop (br 0))))"                                            \
    "(if (i32.eq (local.get 0) (i32.const 1)) (then (drop (call $sleep (i32.const 1)))))"          \
    "(if (i32.eq (local.get 0) (i32.const 2)) (then (drop (call $read_input (i32.const 32)))))"    \
    "(drop (memory.atomic.wait32 (i32.const 12) (i32.const 0) (i64.const 20000000)))" failure

static tapvm_error *outcome_of(struct guest *guest, const char *name)
{
    spawn(guest, 3);
    assert_eventually(guest->arrivals >= 3);
    int32_t result;
    tapvm_error *error = call_i32(guest->instance, "spawn", 3, &result);
    if (!error)
        error = failure_of(guest->instance, name, 48);
    assert_int_equal(tapvm_error_kind_of(error), TAPVM_ERROR_KILLED);
    assert_eventually(count_stores(guest->host->engine, false) == 1);
    return tapvm_wasi_join_threads(guest->wasi, error);
}

static void a_trap_ends_the_threads_that_spin_wait_and_read(void **state)
{
    struct guest guest;
    start(&guest, *state, 0, STAY_OR("unreachable"));
    tapvm_error *error = outcome_of(&guest, "read");
    assert_int_equal(tapvm_error_kind_of(error), TAPVM_ERROR_TRAP);
    assert_string_equal(tapvm_error_frame(error, 0)->function, "work");
    tapvm_error_free(error);
    assert_int_equal(result_of(guest.instance, "wake", 1), 0);
    finish(&guest);
}

static void an_exit_ends_them_too(void **state)
{
    struct guest guest;
    start(&guest, *state, 0, STAY_OR("(call $exit (i32.const 7))"));
    tapvm_error *error = outcome_of(&guest, "sleep");
    assert_int_equal(tapvm_error_kind_of(error), TAPVM_ERROR_EXIT);
    assert_int_equal(tapvm_error_exit_status(error), 7);
    tapvm_error_free(error);
    finish(&guest);
}

static void freeing_the_store_ends_its_threads(void **state)
{
    struct guest guest;
    start(&guest, *state, 0, STAY_OR(""));
    spawn(&guest, 3);
    assert_eventually(guest.arrivals == 3);
    finish(&guest);
    assert_int_equal(count_stores(guest.host->engine, false), 0);
}

static void count_warning(void *count, const char *message)
{
    *(unsigned *)count += strstr(message, "its limit of 2") != NULL;
}

static void a_spawn_past_the_limit_fails_until_a_thread_has_ended(void **state)
{
    struct guest guest;
    struct host *host = *state;
    unsigned warnings = 0;
    host->engine->options.on_warning = count_warning;
    host->engine->options.warning_data = &warnings;
    start(&guest, host, 2, "(drop (call $sleep (i32.const 1)))");
    spawn(&guest, 2);
    assert_true(result_of(guest.instance, "spawn", 0) < 0);
    assert_eventually(result_of(guest.instance, "wake", 1) == 1);
    assert_eventually(result_of(guest.instance, "spawn", 0) == 3);
    assert_int_equal(warnings, 1);
    finish(&guest);
}

static void threads_open_use_and_close_descriptors_of_one_context(void **state)
{
    struct guest guest;
    /* Each has 256 bytes for its results. Another may close a descriptor at any moment. */
    start(
        &guest, *state, 0,
        "(local.set 0 (i32.shl (i32.add (local.get 0) (i32.const 2)) (i32.const 8)))"
        "(i32.store (local.get 0) (i32.const 0x6f72657a))" /* "zero" */
        "(i32.store offset=8 (local.get 0) (i32.add (local.get 0) (i32.const 32)))"
        "(i32.store offset=12 (local.get 0) (i32.const 8))" REPEAT(
            "(if (call $open (i32.const 3) (i32.const 0) (local.get 0) (i32.const 4) (i32.const 0)"
            "      (i64.const 2) (i64.const 0) (i32.const 0) (i32.add (local.get 0) (i32.const 4)))"
            "  (then unreachable))"
            "(drop (call $read (i32.const 4) (i32.add (local.get 0) (i32.const 8)) (i32.const 1)"
            "  (i32.add (local.get 0) (i32.const 16))))"
            "(if (call $readdir (i32.const 3) (i32.add (local.get 0) (i32.const 32))"
            "      (i32.const 200) (i64.const 0) (i32.add (local.get 0) (i32.const 16)))"
            "  (then unreachable))"
            "(if (call $close (i32.load offset=4 (local.get 0))) (then "
            "unreachable))" ADD_UNDER_LOCK));
    spawn(&guest, WORKERS);
    assert_int_equal(result_of(guest.instance, "await", WORKERS), WORKERS * TURNS);
    assert_no_error(tapvm_wasi_join_threads(guest.wasi, NULL));
    finish(&guest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_TIER(counts_equal_single_events_while_another_tracer_comes_and_goes),
        IN_EACH_TIER(counts_stay_exact_while_threads_change_between_kinds_of_code),
        IN_EACH_TIER(a_tracer_that_comes_during_a_wait_counts_all_that_follows_it),
        IN_EACH_TIER(an_interrupt_ends_a_wait_and_leaves_no_waiter_behind),
        IN_EACH_TIER(a_trap_ends_the_threads_that_spin_wait_and_read),
        IN_EACH_TIER(an_exit_ends_them_too),
        IN_EACH_TIER(freeing_the_store_ends_its_threads),
        IN_EACH_TIER(a_spawn_past_the_limit_fails_until_a_thread_has_ended),
        IN_EACH_TIER(threads_open_use_and_close_descriptors_of_one_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
