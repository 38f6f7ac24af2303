/* Waits for another thread in a cmocka test, with a limit that no working machine reaches. */
#ifndef TESTS_UNIT_SUPPORT_EVENTUALLY_H
#define TESTS_UNIT_SUPPORT_EVENTUALLY_H

#include <unistd.h>

#include "probes/base/clock.h"

#define PATIENCE_NS (60 * NS_PER_S)

#define assert_eventually(condition)                                                               \
    for (uint64_t deadline_ns = now_ns() + PATIENCE_NS; !(condition); usleep(1000))                \
    assert_true(now_ns() < deadline_ns)

#endif
