/*
 * Time in nanoseconds. now_ns reads CLOCK_MONOTONIC, which a time namespace shifts: only durations
 * and Unix times mean the same to another process, or to an eBPF program.
 */
#ifndef PROBES_BASE_CLOCK_H
#define PROBES_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t ns_from_timespec(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return ns_from_timespec(time);
}

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

/* Lags now_ns by up to a kernel tick, and costs a fraction of it. */
static inline uint64_t coarse_now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE);
}

/* Since 1970, as `unix_ns` in JSON. No time namespace shifts it. */
static inline uint64_t unix_now_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

/* The Unix time at which now_ns gave `time_ns`. */
static inline uint64_t unix_ns_at(uint64_t time_ns)
{
    /* Within one tick the coarse clocks stand still, so their difference is exact. */
    for (int tries = 1;; tries++) {
        uint64_t tick_ns = coarse_now_ns();
        uint64_t unix_tick_ns = clock_ns(CLOCK_REALTIME_COARSE);
        if (coarse_now_ns() == tick_ns || tries == 3)
            return time_ns + (unix_tick_ns - tick_ns);
    }
}

static inline uint64_t thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* A signal ends it early. */
static inline void sleep_ns(uint64_t duration_ns)
{
    struct timespec pause = timespec_from_ns(duration_ns);
    nanosleep(&pause, NULL);
}

#endif
