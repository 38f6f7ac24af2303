/*
 * The table of USDT probes. A row gives a probe its one site, its semaphore, the constant
 * USDT_name and the function usdt_fire_name, which any thread may call at any time.
 */
#ifndef PROBES_LIVE_USDT_USDT_SITES_H
#define PROBES_LIVE_USDT_USDT_SITES_H

#include <stdbool.h>
#include <stdint.h>

/* The name and the kinds of at most six arguments. docs/probes.md says what they mean. */
#define USDT_PROBES(X)                                                                             \
    X(instruction__enter, TEXT, TEXT, NUMBER, NUMBER, NUMBER, DETAIL)                              \
    X(instruction__count, TEXT, TEXT, NUMBER, NUMBER, TEXT, DETAIL)                                \
    X(function__count, TEXT, NUMBER, NUMBER, NUMBER, DETAIL)                                       \
    X(block__count, TEXT, NUMBER, NUMBER, DETAIL, DETAIL)                                          \
    X(batch__done, NUMBER, NUMBER, NUMBER)                                                         \
    X(thread__state, NUMBER, TEXT, TEXT, NUMBER, TEXT, NUMBER)                                     \
    X(module__state, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, NUMBER)                                 \
    X(module__cpu, TEXT, NUMBER, NUMBER)                                                           \
    X(function__entry, TEXT, NUMBER, NUMBER, DETAIL)                                               \
    X(function__return, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, DETAIL)                              \
    X(selected__instruction__enter, TEXT, TEXT, NUMBER, NUMBER, NUMBER, DETAIL)                    \
    X(selected__function__entry, TEXT, NUMBER, NUMBER, NUMBER, DETAIL)                             \
    X(selected__function__return, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, NUMBER)                    \
    X(selected__function__arguments, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, NUMBER)                 \
    X(selected__function__result, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, DETAIL)                    \
    X(selected__function__stack, TEXT, NUMBER, NUMBER, DETAIL)                                     \
    X(compile__queued, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, TEXT)                                 \
    X(compile__unqueued, TEXT, NUMBER, NUMBER, TEXT, TEXT)                                         \
    X(compile__start, TEXT, NUMBER, NUMBER, NUMBER)                                                \
    X(compile__done, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, DETAIL)                                 \
    X(compile__failed, TEXT, NUMBER, NUMBER, TEXT)                                                 \
    X(compile__deopt, TEXT, NUMBER, NUMBER, TEXT, NUMBER)                                          \
    X(compile__invalidated, TEXT, NUMBER, NUMBER, TEXT, TEXT)                                      \
    X(hostcall__entry, TEXT, TEXT, TEXT, NUMBER, DETAIL, NUMBER)                                   \
    X(hostcall__return, TEXT, TEXT, TEXT, NUMBER, NUMBER, NUMBER)                                  \
    X(hostcall__error, TEXT, TEXT, NUMBER, DETAIL)                                                 \
    X(hostcall__failed, TEXT, TEXT, TEXT, NUMBER)                                                  \
    X(memory__grow, TEXT, NUMBER, NUMBER, NUMBER, TEXT, NUMBER)                                    \
    X(memory__grow__stack, TEXT, NUMBER, NUMBER, NUMBER, DETAIL)                                   \
    X(trap, TEXT, TEXT, NUMBER, NUMBER, TEXT)                                                      \
    X(guest__exit, TEXT, TEXT, NUMBER, TEXT, DETAIL)                                               \
    X(guest__backtrace, TEXT, TEXT, NUMBER, TEXT, TEXT)                                            \
    X(module__load, TEXT, NUMBER, NUMBER, NUMBER)                                                  \
    X(captured__hostcall__return, TEXT, TEXT, TEXT, NUMBER, NUMBER, DETAIL)                        \
    X(function__dropped, TEXT, NUMBER)                                                             \
    X(captured__function__return, TEXT, NUMBER, NUMBER, NUMBER, NUMBER, DETAIL)                    \
    X(exception__throw, TEXT, TEXT, NUMBER, NUMBER, DETAIL, NUMBER)                                \
    X(exception__catch, TEXT, TEXT, NUMBER, NUMBER, DETAIL)                                        \
    X(gc__done, TEXT, NUMBER, NUMBER, NUMBER, TEXT, DETAIL)                                        \
    X(gc__state, TEXT, NUMBER, NUMBER, NUMBER, NUMBER)                                             \
    X(gc__allocation, TEXT, TEXT, NUMBER, NUMBER, TEXT, NUMBER)                                    \
    X(gc__allocation__stack, TEXT, TEXT, NUMBER, NUMBER, NUMBER, DETAIL)                           \
    X(request__start, TEXT, TEXT, TEXT, TEXT, DETAIL)                                              \
    X(request__done, TEXT, TEXT, TEXT, NUMBER, NUMBER, DETAIL)                                     \
    X(request__count, TEXT, TEXT, TEXT, NUMBER, NUMBER, DETAIL)                                    \
    X(captured__tracepoint, NUMBER, DETAIL)

#define USDT_TYPE_TEXT const char *
#define USDT_TYPE_NUMBER uint64_t
#define USDT_TYPE_DETAIL const void *

/* USDT_EACH(F, A, B) is F(A, arg0), F(B, arg1). */
#define USDT_EACH(F, ...) USDT_PICK(__VA_ARGS__, 6, 5, 4, 3, 2, 1, 0)(F, __VA_ARGS__)
#define USDT_PICK(a, b, c, d, e, f, count, ...) USDT_EACH_##count
#define USDT_EACH_1(F, a) F(a, arg0)
#define USDT_EACH_2(F, a, b) USDT_EACH_1(F, a), F(b, arg1)
#define USDT_EACH_3(F, a, b, c) USDT_EACH_2(F, a, b), F(c, arg2)
#define USDT_EACH_4(F, a, b, c, d) USDT_EACH_3(F, a, b, c), F(d, arg3)
#define USDT_EACH_5(F, a, b, c, d, e) USDT_EACH_4(F, a, b, c, d), F(e, arg4)
#define USDT_EACH_6(F, a, b, c, d, e, f) USDT_EACH_5(F, a, b, c, d, e), F(f, arg5)
#define USDT_PARAMETER(kind, name) USDT_TYPE_##kind name

#define USDT_CONSTANT(name, ...) USDT_##name,
enum usdt_probe {
    USDT_PROBES(USDT_CONSTANT) USDT_PROBE_COUNT
};

/* The kernel writes a semaphore: it is above zero while the probe has any tracer. */
#define USDT_DECLARE(name, ...)                                                                    \
    extern volatile unsigned short tapvm_##name##_semaphore __attribute__((visibility("hidden"))); \
    void usdt_fire_##name(USDT_EACH(USDT_PARAMETER, __VA_ARGS__));
USDT_PROBES(USDT_DECLARE)

/* A set of probes. */
typedef uint64_t usdt_set;
#define USDT_SEMAPHORE(name) __atomic_load_n(&tapvm_##name##_semaphore, __ATOMIC_RELAXED)
#define USDT_BIT(name) ((usdt_set)1 << USDT_##name)

/* The probes that have a tracer now. */
usdt_set usdt_attached(void);

/* The name of the set's first probe. The set is not empty. */
const char *usdt_first_name(usdt_set probes);

/*
 * An eBPF program cannot take a page fault, so this takes them first. Returns `text`. The sites do
 * it for their own arguments; whoever fills a detail does it for the strings there.
 */
const char *usdt_resident(const char *text);

#endif
