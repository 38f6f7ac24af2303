/* Hosts with handlers of their own for faults. Each host is a fresh child. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/support/fresh_host.h"
#include "vm/arch/cpu.h"

static volatile sig_atomic_t host_faults;
static struct sigaction replaced_action;

/* As a garbage collector's write barrier does. */
static void open_page(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    host_faults++;
    mprotect(info->si_addr, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

static void touch_closed_page(void)
{
    *(volatile char *)mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

static void handle_faults(void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, &replaced_action);
}

static void host_with_earlier_handler(void *tiering)
{
    handle_faults(open_page);
    start_host(*(tapvm_tiering *)tiering);
    expect_call(host.instance, "stray", "out of bounds");
    expect_call(host.instance, "deep", "stack exhausted");
    assert_int_equal(host_faults, 0);
    touch_closed_page();
    host.act = touch_closed_page;
    expect_call(host.instance, "answer", NULL);
    expect_call(host.instance, "stray", "out of bounds");
    assert_int_equal(host_faults, 2);
}

static void an_earlier_handler_gets_the_hosts_faults_and_none_of_the_guests(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_earlier_handler, 0);
}

static void count_and_pass_on(int number, siginfo_t *info, void *context)
{
    host_faults++;
    replaced_action.sa_sigaction(number, info, context);
}

static void host_with_later_handler(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    handle_faults(count_and_pass_on);
    expect_call(host.instance, "stray", "out of bounds");
    expect_call(host.instance, "stray", "out of bounds");
    assert_int_equal(host_faults, 2);
}

static void a_later_handler_that_passes_faults_on_leaves_traps_working(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_later_handler, 0);
}

static void read_past_guest_memory(void)
{
    size_t size;
    const volatile uint8_t *memory = tapvm_instance_memory(host.instance, &size);
    (void)memory[size];
}

static void host_with_a_bug(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    host.act = read_past_guest_memory;
    expect_call(host.instance, "answer", "out of bounds");
}

static void a_host_functions_own_fault_is_a_crash_and_not_a_trap(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_a_bug, SIGSEGV);
}

/* As a crash reporter does: it returns, and leaves the second fault to the default action. */
static void report_crash(int number)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    if (host_faults++ || !sigismember(&blocked, number) || !sigismember(&blocked, SIGUSR1))
        _exit(1);
}

static void host_with_crash_reporter(void *tiering)
{
    struct sigaction action = {.sa_handler = report_crash, .sa_flags = SA_RESETHAND};
    sigaddset(&action.sa_mask, SIGUSR1);
    sigaction(SIGSEGV, &action, NULL);
    start_host(*(tapvm_tiering *)tiering);
    touch_closed_page();
}

static void an_earlier_handler_keeps_its_mask_and_may_ask_to_run_only_once(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_crash_reporter, SIGSEGV);
}

static void host_that_ignores_the_signal(void *tiering)
{
    (void)signal(SIGSEGV, SIG_IGN);
    start_host(*(tapvm_tiering *)tiering);
    kill(getpid(), SIGSEGV);
    expect_call(host.instance, "stray", "out of bounds");
}

static void an_ignored_signal_that_is_sent_leaves_traps_working(void **state)
{
    (void)state;
    expect_in_each_tier(host_that_ignores_the_signal, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_earlier_handler_gets_the_hosts_faults_and_none_of_the_guests),
        cmocka_unit_test(a_later_handler_that_passes_faults_on_leaves_traps_working),
        cmocka_unit_test(a_host_functions_own_fault_is_a_crash_and_not_a_trap),
        cmocka_unit_test(an_earlier_handler_keeps_its_mask_and_may_ask_to_run_only_once),
        cmocka_unit_test(an_ignored_signal_that_is_sent_leaves_traps_working),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
