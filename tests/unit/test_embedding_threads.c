/* The promises of <tapvm/tapvm.h> about threads. */
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "tests/unit/support/faults.h"
#include "tests/unit/support/host.h"

#define THREADS 4
#define ROUNDS 50

static const char guest[] =
    "(module"
    "  (import \"host\" \"wait\" (func $wait))"
    "  (memory 1)"
    "  (func (export \"add\") (param i32) (result i32)"
    "    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (local.get 0)))"
    "    (i32.load (i32.const 0)))"
    "  (func (export \"load\") (param i32) (result i32) (i32.load (local.get 0)))"
    "  (func $dive (export \"dive\") (param i32) (result i32)"
    "    (i32.add (call $dive (local.get 0)) (i32.const 1)))"
    "  (func (export \"wait\") (param i32) (result i32) (call $wait) (local.get 0))"
    "  (func (export \"spin\") (param i32) (result i32) (call $wait) (loop (br 0)) (local.get 0)))";

/* The host function says that the guest has come, and may then wait to be interrupted. */
struct meeting {
    sem_t arrived;
    bool blocks;
};

static tapvm_error *meet(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                         tapvm_value *results)
{
    (void)arguments, (void)results;
    struct meeting *meeting = data;
    sem_post(&meeting->arrived);
    while (meeting->blocks && !tapvm_store_is_interrupted(tapvm_instance_store(caller)))
        usleep(1000);
    return NULL;
}

static tapvm_instance *instantiate(const struct host *host, struct meeting *meeting)
{
    assert_int_equal(sem_init(&meeting->arrived, 0, 0), 0);
    assert_no_error(tapvm_store_define_function(host->store, "host", "wait", "->", meet, meeting));
    return host_instantiate(host, guest);
}

/* One call, on a thread of its own. */
struct errand {
    tapvm_instance *instance;
    const char *name;
    int32_t argument, result;
    pthread_t thread;
};

static void *run_errand(void *data)
{
    struct errand *errand = data;
    return call_i32(errand->instance, errand->name, errand->argument, &errand->result);
}

static void start(struct errand *errand, const pthread_attr_t *attributes)
{
    assert_int_equal(pthread_create(&errand->thread, attributes, run_errand, errand), 0);
}

static tapvm_error *join(pthread_t thread)
{
    void *error;
    assert_int_equal(pthread_join(thread, &error), 0);
    return error;
}

struct shared {
    tapvm_engine *engine;
    tapvm_module *module;
};

static tapvm_error *count_and_fault(tapvm_instance *instance)
{
    for (int32_t expected = 1, sum = 0; expected <= ROUNDS; expected++) {
        tapvm_error *trap = call_i32(instance, "load", -1, &sum);
        bool has_trapped = trap && tapvm_error_kind_of(trap) == TAPVM_ERROR_TRAP;
        tapvm_error_free(trap);
        tapvm_error *error = call_i32(instance, "add", 1, &sum);
        if (error)
            return error;
        if (!has_trapped || sum != expected)
            return tapvm_error_new(TAPVM_ERROR_USAGE, "round %d: sum %d, trap %d", expected, sum,
                                   has_trapped);
    }
    return NULL;
}

static void *use_own_stores(void *data)
{
    const struct shared *shared = data;
    tapvm_error *error = NULL;
    for (int round = 0; round < ROUNDS && !error; round++) {
        tapvm_store *store = NULL;
        tapvm_instance *instance;
        error = tapvm_store_new(shared->engine, NULL, &store);
        if (!error)
            error = tapvm_store_define_function(store, "host", "wait", "->", meet, NULL);
        if (!error)
            error = tapvm_instantiate(store, shared->module, &instance);
        if (!error)
            error = count_and_fault(instance);
        tapvm_store_free(store);
    }
    return error;
}

static void threads_share_two_engines_and_their_modules_and_keep_their_own_state(void **state)
{
    const struct host *host = *state;
    struct host other = host_like(host);
    struct shared shared[] = {{.engine = host->engine}, {.engine = other.engine}};
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        shared[i].module = wat_module(shared[i].engine, guest);
    restore_fault_handler();
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_own_stores, &shared[i % 2]), 0);
    for (size_t i = 0; i < THREADS; i++)
        assert_no_error(join(threads[i]));
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        tapvm_module_free(shared[i].module);
    host_free(&other);
}

static void a_store_keeps_its_state_from_thread_to_thread(void **state)
{
    struct meeting meeting = {0};
    struct errand errand = {instantiate(*state, &meeting), "add", .argument = 10};
    for (int32_t round = 1; round <= ROUNDS; round++) {
        start(&errand, NULL);
        assert_no_error(join(errand.thread));
        assert_int_equal(errand.result, 11 * round - 1);
        assert_int_equal(result_of(errand.instance, "add", 1), 11 * round);
    }
}

static void a_thread_with_a_small_stack_traps_before_it_overflows(void **state)
{
    struct meeting meeting = {0};
    struct errand errand = {instantiate(*state, &meeting), "dive", .argument = 0};
    pthread_attr_t attributes;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, (size_t)256 << 10), 0);
    start(&errand, &attributes);
    pthread_attr_destroy(&attributes);
    expect_failure(join(errand.thread), TAPVM_ERROR_TRAP, "call stack exhausted");
}

static void another_thread_ends_an_endless_loop_of_one_store_alone(void **state)
{
    const struct host *host = *state;
    struct host other = *host;
    assert_no_error(tapvm_store_new(host->engine, NULL, &other.store));
    struct meeting meetings[2] = {0};
    tapvm_instance *bystander = instantiate(&other, &meetings[1]);
    struct errand errand = {instantiate(host, &meetings[0]), "spin", .argument = 0};
    for (int round = 0; round < ROUNDS; round++) {
        start(&errand, NULL);
        sem_wait(&meetings[0].arrived);
        usleep(round % 2 * 1000);
        tapvm_store_interrupt(host->store);
        assert_int_equal(result_of(bystander, "add", 1), round + 1);
        expect_failure(join(errand.thread), TAPVM_ERROR_KILLED, "interrupt");
    }
    tapvm_store_free(other.store);
}

static void a_store_in_a_host_call_refuses_other_threads_but_hears_their_interrupt(void **state)
{
    const struct host *host = *state;
    struct meeting meeting = {.blocks = true};
    struct errand errand = {instantiate(host, &meeting), "wait", .argument = 0};
    start(&errand, NULL);
    sem_wait(&meeting.arrived);
    expect_failure(failure_of(errand.instance, "add", 1), TAPVM_ERROR_USAGE, "another thread");
    tapvm_store_interrupt(host->store);
    expect_failure(join(errand.thread), TAPVM_ERROR_KILLED, "interrupt");
    assert_int_equal(result_of(errand.instance, "add", 1), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_EACH_TIER(threads_share_two_engines_and_their_modules_and_keep_their_own_state),
        IN_EACH_TIER(a_store_keeps_its_state_from_thread_to_thread),
        IN_EACH_TIER(a_thread_with_a_small_stack_traps_before_it_overflows),
        IN_EACH_TIER(another_thread_ends_an_endless_loop_of_one_store_alone),
        IN_EACH_TIER(a_store_in_a_host_call_refuses_other_threads_but_hears_their_interrupt),
    };
    return cmocka_run_group_tests_name("embedding threads", tests, NULL, NULL);
}
