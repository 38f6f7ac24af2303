/*
 * For guests in C11 or C++11: tracepoints, which `tapstat events` shows.
 *
 *     TAPVM_TRACEPOINT(shop, order, id, customer, price);
 *
 * It takes up to 8 integers, floats, pointers and C strings, and evaluates each once. The module
 * gains no import, so it runs on any engine. For other targets the macro only evaluates the values.
 * docs/tapstat-events.md has the convention behind it. Names that end with an underscore are
 * private.
 */
#ifndef TAPVM_GUEST_H
#define TAPVM_GUEST_H

#define TAPVM_TRACEPOINT(provider, ...)                                                            \
    TAPVM_TRACEPOINT_(TAPVM_COUNT_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~),                     \
                      #provider ":" TAPVM_FIRST_TEXT_(__VA_ARGS__, ~), __VA_ARGS__)

#define TAPVM_COUNT_(name, a, b, c, d, e, f, g, h, count, ...) count
#define TAPVM_FIRST_TEXT_(name, ...) #name
#define TAPVM_JOIN_(left, right) left##right##_

/* F(index, value) for each value after the name. */
#define TAPVM_EACH_(count, F, ...) TAPVM_JOIN_(TAPVM_EACH_, count)(F, __VA_ARGS__)
#define TAPVM_EACH_0_(F, n)
#define TAPVM_EACH_1_(F, n, a) F(0, a)
#define TAPVM_EACH_2_(F, n, a, b) TAPVM_EACH_1_(F, n, a) F(1, b)
#define TAPVM_EACH_3_(F, n, a, b, c) TAPVM_EACH_2_(F, n, a, b) F(2, c)
#define TAPVM_EACH_4_(F, n, a, b, c, d) TAPVM_EACH_3_(F, n, a, b, c) F(3, d)
#define TAPVM_EACH_5_(F, n, a, b, c, d, e) TAPVM_EACH_4_(F, n, a, b, c, d) F(4, e)
#define TAPVM_EACH_6_(F, n, a, b, c, d, e, f) TAPVM_EACH_5_(F, n, a, b, c, d, e) F(5, f)
#define TAPVM_EACH_7_(F, n, a, b, c, d, e, f, g) TAPVM_EACH_6_(F, n, a, b, c, d, e, f) F(6, g)
#define TAPVM_EACH_8_(F, n, a, b, c, d, e, f, g, h) TAPVM_EACH_7_(F, n, a, b, c, d, e, f, g) F(7, h)

#ifndef __wasm__

#define TAPVM_EVALUATE_(index, value) (void)(value);
#define TAPVM_TRACEPOINT_(count, event, ...)                                                       \
    do {                                                                                           \
        TAPVM_EACH_(count, TAPVM_EVALUATE_, __VA_ARGS__)                                           \
    } while (0)

#else

typedef unsigned long long tapvm_word_;

/* The type of each overload's result has the value's letter as its size. */
#define TAPVM_KIND_(type, letter, word)                                                            \
    __attribute__((overloadable, unused)) char(*tapvm_letter_(type))[letter];                      \
    __attribute__((overloadable, unused, always_inline)) static inline tapvm_word_ tapvm_word_of_( \
        type value)                                                                                \
    {                                                                                              \
        return word;                                                                               \
    }

__attribute__((always_inline)) static inline tapvm_word_ tapvm_bits_(double value)
{
    tapvm_word_ bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

#ifdef __cplusplus
extern "C++" {
#endif
TAPVM_KIND_(int, 'i', (tapvm_word_)value)
TAPVM_KIND_(long, 'i', (tapvm_word_)value)
TAPVM_KIND_(long long, 'i', (tapvm_word_)value)
TAPVM_KIND_(unsigned, 'u', value)
TAPVM_KIND_(unsigned long, 'u', value)
TAPVM_KIND_(unsigned long long, 'u', value)
TAPVM_KIND_(float, 'f', tapvm_bits_((double)value))
TAPVM_KIND_(double, 'f', tapvm_bits_(value))
TAPVM_KIND_(long double, 'f', tapvm_bits_((double)value))
TAPVM_KIND_(const char *, 's', (__UINTPTR_TYPE__)value)
TAPVM_KIND_(const volatile void *, 'p', (__UINTPTR_TYPE__)value)
#ifdef __cplusplus
TAPVM_KIND_(decltype(nullptr), 'p', ((void)value, 0))
}
#endif

#define TAPVM_PARAMETER_(index, value) , tapvm_word_ value
#define TAPVM_MIX_(index, value) ^value

/*
 * No caller passes a null site, but an optimiser cannot know that of an export. So the loop keeps
 * the function from being inlined, and its parameters from being dropped. The number marks it.
 */
#define TAPVM_FUNCTION_(count, ...)                                                                \
    void tapvm_tracepoint_##count##_(                                                              \
        const void *site TAPVM_EACH_(count, TAPVM_PARAMETER_, __VA_ARGS__));                       \
    __attribute__((weak, noinline, export_name("tapvm_tracepoint_" #count))) void                  \
        tapvm_tracepoint_##count##_(                                                               \
            const void *site TAPVM_EACH_(count, TAPVM_PARAMETER_, __VA_ARGS__))                    \
    {                                                                                              \
        __attribute__((unused)) static volatile tapvm_word_ sink;                                  \
        while (!site)                                                                              \
            sink = 0x746170766d7470 TAPVM_EACH_(count, TAPVM_MIX_, __VA_ARGS__);                   \
    }

#ifdef __cplusplus
extern "C" {
#endif
TAPVM_FUNCTION_(0, ~)
TAPVM_FUNCTION_(1, ~, a)
TAPVM_FUNCTION_(2, ~, a, b)
TAPVM_FUNCTION_(3, ~, a, b, c)
TAPVM_FUNCTION_(4, ~, a, b, c, d)
TAPVM_FUNCTION_(5, ~, a, b, c, d, e)
TAPVM_FUNCTION_(6, ~, a, b, c, d, e, f)
TAPVM_FUNCTION_(7, ~, a, b, c, d, e, f, g)
TAPVM_FUNCTION_(8, ~, a, b, c, d, e, f, g, h)
#ifdef __cplusplus
}
#endif

#define TAPVM_MEMBERS_(index, value) char letter##index, name##index[sizeof ":" #value];
#define TAPVM_DESCRIBE_(index, value) (char)sizeof *tapvm_letter_(value), ":" #value,
#define TAPVM_PASS_(index, value) , tapvm_word_of_(value)

#define TAPVM_TRACEPOINT_(count, event, ...)                                                       \
    do {                                                                                           \
        static const struct {                                                                      \
            char head[sizeof "tapvm_tracepoint:" event];                                           \
            TAPVM_EACH_(count, TAPVM_MEMBERS_, __VA_ARGS__)                                        \
            char end;                                                                              \
        } tapvm_site_ = {"tapvm_tracepoint:" event,                                                \
                         TAPVM_EACH_(count, TAPVM_DESCRIBE_, __VA_ARGS__) 0};                      \
        TAPVM_JOIN_(tapvm_tracepoint_, count)                                                      \
        (&tapvm_site_ TAPVM_EACH_(count, TAPVM_PASS_, __VA_ARGS__));                               \
    } while (0)

#endif

#endif
