/* What a guest gets of its caller's thread: its stack and its floating-point mode. Each host is a
 * fresh child. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <cmocka.h>

#include "tests/unit/support/fresh_host.h"

static void call_guest_again(void)
{
    tapvm_value result;
    tapvm_error *error = tapvm_call(
        tapvm_instance_function(host.instance, "answer", strlen("answer")), NULL, 0, &result, 1);
    if (error)
        note_warning(NULL, tapvm_error_message(error));
    tapvm_error_free(error);
}

static void *recurse(void *unused)
{
    expect_call(host.instance, "deep", "stack exhausted");
    host.act = call_guest_again;
    expect_call(host.instance, "answer", NULL);
    assert_non_null(strstr(host.warning, "stack exhausted"));
    return unused;
}

static void host_with_small_stack(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    pthread_t thread;
    start_thread(recurse, &thread);
    pthread_join(thread, NULL);
}

static void endless_recursion_is_a_trap_on_a_small_stack_and_through_the_host(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_small_stack, 0);
}

#define FAST_MATH_MODE (_MM_FLUSH_ZERO_ON | 0x40 | _MM_ROUND_DOWN | _MM_MASK_MASK)

static unsigned float_mode(void)
{
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
}

static void set_fast_math(void)
{
    _mm_setcsr(FAST_MATH_MODE);
}

static void expect_fast_math(void)
{
    assert_int_equal(float_mode(), FAST_MATH_MODE);
}

static void host_with_fast_math(void *tiering)
{
    start_host(*(tapvm_tiering *)tiering);
    host.act = set_fast_math;
    expect_call(host.instance, "halve", NULL);
    expect_fast_math();
    host.act = expect_fast_math;
    expect_call(host.instance, "halve", NULL);
    expect_call(host.instance, "stray", "out of bounds");
    expect_fast_math();
    _mm_setcsr(0); /* every exception is a signal */
    host.act = NULL;
    expect_call(host.instance, "halve", NULL);
    _exit(0);
}

static void the_guest_has_standard_floats_and_the_host_keeps_its_own_mode(void **state)
{
    (void)state;
    expect_in_each_tier(host_with_fast_math, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endless_recursion_is_a_trap_on_a_small_stack_and_through_the_host),
        cmocka_unit_test(the_guest_has_standard_floats_and_the_host_keeps_its_own_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
