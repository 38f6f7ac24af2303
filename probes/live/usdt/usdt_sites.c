/* The USDT sites and their semaphores, expanded from the table. */
#include "probes/live/usdt/usdt_sites.h"

#include <string.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define _SDT_HAS_SEMAPHORES 1
#define SDT_USE_VARIADIC 1
/* libbpf refuses several of the memory operands that a compiler may choose. */
#define STAP_SDT_ARG_CONSTRAINT r
#include <sys/sdt.h>

_Static_assert(USDT_PROBE_COUNT <= 64, "a usdt_set has one bit a probe");

#define SEMAPHORE_SECTION __attribute__((section(".probes"), used, retain))

/* A copy of a site would be a second site. Clang copies no function that is `used`. */
#ifdef __clang__
#define ONE_COPY __attribute__((noinline, used))
#else
#define ONE_COPY __attribute__((noipa, used))
#endif

/*
 * The kernel raises a semaphore in the first writable mapping of its page of the file. lld lets two
 * segments share a page, and the kernel would then write into the wrong one. This gives the
 * semaphores' section a page that no earlier segment maps.
 */
static char page_start SEMAPHORE_SECTION __attribute__((aligned(4096)));

const char *usdt_resident(const char *text)
{
    /* Storing the length keeps the compiler from dropping the reads. */
    volatile size_t length = strlen(text);
    (void)length;
    return text;
}

#define PREPARE_TEXT(value) usdt_resident(value)
#define PREPARE_NUMBER(value) (value)
#define PREPARE_DETAIL(value) (value)
#define ARGUMENT(kind, name) PREPARE_##kind(name)
/* Expands the arguments before sdt.h counts them. */
#define SITE(name, ...) STAP_PROBEV(tapvm, name, __VA_ARGS__)

/* Reading its own semaphore also makes each function unlike the rest, so no linker folds two. */
#define DEFINE(name, ...)                                                                          \
    volatile unsigned short tapvm_##name##_semaphore SEMAPHORE_SECTION;                            \
    ONE_COPY void usdt_fire_##name(USDT_EACH(USDT_PARAMETER, __VA_ARGS__))                         \
    {                                                                                              \
        if (USDT_SEMAPHORE(name))                                                                  \
            SITE(name, USDT_EACH(ARGUMENT, __VA_ARGS__));                                          \
    }
USDT_PROBES(DEFINE)

#define OR_SEMAPHORE(name, ...) | USDT_SEMAPHORE(name)
#define OR_BIT(name, ...) | (USDT_SEMAPHORE(name) ? USDT_BIT(name) : 0)

usdt_set usdt_attached(void)
{
    /* Every outermost guest call comes here, nearly always to find nothing. */
    if (!(0 USDT_PROBES(OR_SEMAPHORE)))
        return 0;
    return 0 USDT_PROBES(OR_BIT);
}

#define NAME(name, ...) #name,

const char *usdt_first_name(usdt_set probes)
{
    static const char *const names[] = {USDT_PROBES(NAME)};
    return names[__builtin_ctzll(probes)];
}
