/* Shares each round's units among THREADS threads, from the environment, one unit at a time. */
#include "../rounds.h"

#include <stdlib.h>

#include "../../../e2e/guests/spawn.h"

#define MOST_HELPERS 63

static struct thread helpers[MOST_HELPERS];
static int helper_count;
static atomic_int round_number, busy_helpers;
static atomic_uint units_left;
static _Atomic uint64_t checksum;

static void take_units(void)
{
    uint64_t sum = 0;
    for (uint32_t left = units_left; left > 0; left = units_left)
        if (atomic_compare_exchange_weak(&units_left, &left, left - 1))
            sum += run_unit(left);
    checksum += sum;
}

static void help(void)
{
    for (int finished = 0;; finished++) {
        wait_while(&round_number, finished);
        take_units();
        busy_helpers--;
        wake_all(&busy_helpers);
    }
}

static void start_helpers(void)
{
    const char *threads = getenv("THREADS");
    helper_count = threads ? (int)strtol(threads, NULL, 10) - 1 : 0;
    for (int i = 0; i < helper_count; i++) {
        if (i == MOST_HELPERS)
            fail("too many threads");
        helpers[i].run = help;
        if (spawn(&helpers[i]) < 0)
            fail("cannot spawn a thread");
    }
}

uint64_t run_units(uint32_t units)
{
    if (round_number == 0)
        start_helpers();
    checksum = 0;
    units_left = units;
    busy_helpers = helper_count;
    round_number++;
    wake_all(&round_number);
    take_units();
    for (int busy; (busy = busy_helpers) > 0;)
        wait_while(&busy_helpers, busy);
    return checksum;
}
