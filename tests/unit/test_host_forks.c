/* Hosts that fork. Each host is a fresh child. */
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#include <tapvm/tools.h>

#include "tests/unit/support/fresh_host.h"
#include "vm/arch/cpu.h"
#include "vm/code/arena.h"
#include "vm/state/engine.h"

#define HOLD_MICROSECONDS 50000

static void count_calls(void *calls, const tapvm_counts *counts)
{
    *(uint64_t *)calls += counts->calls;
}

/* Ends with _exit, since the leak checker would look for the parent's threads. */
static void use_everything(void *unused)
{
    (void)unused;
    uint64_t calls = 0;
    host.act = NULL;
    expect_call(host.instance, "stray", "out of bounds");
    tapvm_tracer *tracer = attach((tapvm_tracer_options){.on_counts = count_calls, .data = &calls});
    expect_call(host.instance, "answer", NULL);
    tapvm_tracer_detach(tracer);
    assert_int_equal(calls, 1);
    tapvm_store_free(tapvm_instance_store(host.instance));
    uintptr_t start, end;
    arena_range(&start, &end);
    _exit(0);
}

static void fork_beside(void *(*other_thread)(void *), int times)
{
    pthread_t thread;
    start_thread(other_thread, &thread);
    sem_wait(&host.is_ready);
    while (times-- > 0)
        assert_int_equal(status_of_child(use_everything, NULL), 0);
    _exit(0);
}

static void linger(void)
{
    sem_post(&host.is_ready);
    usleep(HOLD_MICROSECONDS);
}

static void *hold_engine_lock(void *unused)
{
    engine_lock(host.engine);
    linger();
    engine_unlock(host.engine);
    return unused;
}

/* The queue's lock is held during this event. */
static void linger_when_queued(void *data, const tapvm_compilation *event)
{
    (void)data;
    if (event->event == TAPVM_COMPILE_QUEUED && (uint32_t)tapvm_function_id(event->function) == 2)
        linger();
}

static void *hold_queue_lock(void *unused)
{
    attach((tapvm_tracer_options){.on_compilation = linger_when_queued});
    expect_call(instantiate(host.module), "other", NULL);
    return unused;
}

static void *keep_arena_busy(void *unused)
{
    static const uint8_t code[PAGE_BYTES];
    sem_post(&host.is_ready);
    for (const uint8_t *placed; (placed = arena_add(code, sizeof(code)));)
        arena_remove(placed, sizeof(code));
    return unused;
}

static void block_for_ever(void)
{
    sem_post(&host.is_ready);
    pause();
}

static void *stay_in_host_call(void *unused)
{
    host.act = block_for_ever;
    expect_call(instantiate(host.module), "answer", NULL);
    return unused;
}

static void *keep_trapping(void *unused)
{
    sem_post(&host.is_ready);
    for (tapvm_instance *instance; (instance = instantiate(host.module));) {
        expect_call(instance, "stray", "out of bounds");
        tapvm_store_free(tapvm_instance_store(instance));
    }
    return unused;
}

static void *keep_taking_snapshots(void *unused)
{
    tapvm_histogram *histogram;
    assert_null(tapvm_histogram_attach(tapvm_engine_instrumenter(host.engine), NULL, &histogram));
    expect_call(instantiate(host.module), "answer", NULL);
    sem_post(&host.is_ready);
    for (tapvm_snapshot *snapshot; !tapvm_histogram_snapshot(histogram, &snapshot);)
        tapvm_snapshot_free(snapshot);
    return unused;
}

struct forking {
    void *(*other_thread)(void *);
    int times;
    bool allocates;
};

/* NULL without AddressSanitizer, whose malloc can stay locked in a forked child. */
void address_sanitizer(void) __asm__("__asan_init") __attribute__((weak));

static void forking_host(void *data)
{
    const struct forking *forking = data;
    start_host(TAPVM_TIERING_COMPILED);
    expect_call(host.instance, "answer", NULL);
    fork_beside(forking->other_thread, forking->times);
}

static void a_forked_child_goes_on_whatever_another_thread_was_doing(void **state)
{
    (void)state;
    struct forking cases[] = {{hold_engine_lock, 1, false}, {hold_queue_lock, 1, true},
                              {keep_arena_busy, 20, false}, {stay_in_host_call, 1, false},
                              {keep_trapping, 20, true},    {keep_taking_snapshots, 20, true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!(cases[i].allocates && address_sanitizer) &&
            status_of_child(forking_host, &cases[i]) != 0)
            fail_msg("case %zu failed", i);
}

static void call_other(void *unused)
{
    (void)unused;
    expect_call(host.instance, "other", NULL);
    _exit(0);
}

static void fork_and_call_other(void)
{
    assert_int_equal(status_of_child(call_other, NULL), 0);
}

static void host_that_forks_under_a_guest(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    host.act = fork_and_call_other;
    expect_call(host.instance, "answer", NULL);
}

static void a_child_forked_in_a_host_function_can_call_its_guest(void **state)
{
    (void)state;
    expect_in_each_tier(host_that_forks_under_a_guest, 0);
}

static bool has_writable_code(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    bool is_found = false;
    for (char line[PATH_MAX]; fgets(line, sizeof(line), maps);)
        is_found |= arena_contains(strtoull(line, NULL, 16)) && strstr(line, " rwxp ");
    fclose(maps);
    return is_found;
}

static void exit_with_writable_code(void *unused)
{
    (void)unused;
    _exit(has_writable_code());
}

static void fork_before_sealing(void *unused)
{
    static const uint8_t code[PAGE_BYTES];
    assert_non_null(arena_add(code, sizeof(code)));
    assert_true(has_writable_code());
    assert_int_equal(status_of_child(exit_with_writable_code, unused), 0);
}

static void a_child_has_no_writable_code(void **state)
{
    (void)state;
    assert_int_equal(status_of_child(fork_before_sealing, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forked_child_goes_on_whatever_another_thread_was_doing),
        cmocka_unit_test(a_child_forked_in_a_host_function_can_call_its_guest),
        cmocka_unit_test(a_child_has_no_writable_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
