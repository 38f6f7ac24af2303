/* The assertions on locks catch what they are for. This file has them on in every build. */
#undef TAPVM_CHECKS
#define TAPVM_CHECKS 1

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "probes/base/lock_order.h"
#include "tests/unit/support/child.h"

static void nest(void *ranks)
{
    const enum lock_rank *rank = ranks;
    pthread_mutex_t mutexes[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    for (int round = 0; round < 2; round++) {
        lock_take(&mutexes[0], rank[0]);
        lock_take(&mutexes[1], rank[1]);
        lock_release(&mutexes[1], rank[1]);
        lock_release(&mutexes[0], rank[0]);
    }
}

static int signal_of_nesting(enum lock_rank outer, enum lock_rank inner)
{
    return status_of_child(nest, (enum lock_rank[]){outer, inner}) & ~WCOREFLAG;
}

static void locks_nest_only_from_the_outermost_inwards(void **state)
{
    (void)state;
    assert_int_equal(signal_of_nesting(LOCK_INSTRUMENTER, LOCK_QUEUE), 0);
    assert_int_equal(signal_of_nesting(LOCK_QUEUE, LOCK_INSTRUMENTER), SIGABRT);
    assert_int_equal(signal_of_nesting(LOCK_ENGINE, LOCK_ENGINE), SIGABRT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(locks_nest_only_from_the_outermost_inwards)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
