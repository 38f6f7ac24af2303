/*
 * The native half of liar.py: all that makes a process pass for a VM, with no VM behind it. It
 * fires every probe with bad pointers, huge numbers, and names that never repeat or never end.
 */
#include "probes/control/protocol.h"
#include "probes/live/usdt/usdt_sites.h"

#include <tapvm/usdt.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define _SDT_HAS_SEMAPHORES 1
#define SDT_USE_VARIADIC 1
#define STAP_SDT_ARG_CONSTRAINT r
#include <sys/sdt.h>

#define ENDLESS_BYTES ((size_t)32 << 10)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void lie_for_ever(int door, uint64_t inode);

static volatile struct control_anchor anchor __attribute__((used)) = {CONTROL_VERSION, -1, 0};
__asm__(".pushsection .note.tapvm, \"a\", @note\n"
        ".balign 4\n"
        ".long 6, 8, 1\n"
        ".asciz \"tapvm\"\n"
        ".balign 4\n"
        ".quad anchor - .\n"
        ".popsection");

#define SEMAPHORE(name, ...)                                                                       \
    volatile unsigned short tapvm_##name##_semaphore __attribute__((section(".probes")));
USDT_PROBES(SEMAPHORE)

static uint64_t serial;
static char *endless; /* runs into a page that cannot be read */
static const char *last_name;

static uint64_t below(uint64_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % bound;
}

static uint64_t any_number(void)
{
    serial++;
    const uint64_t numbers[] = {0,         1,          serial,     serial << 32,       -serial,
                                INT64_MAX, UINT32_MAX, UINT64_MAX, (uint64_t)INT64_MIN};
    return numbers[below(COUNT_OF(numbers))];
}

static const char *any_text(void)
{
    const uintptr_t bad[] = {0, 1, UINTPTR_MAX, (uintptr_t)endless + ENDLESS_BYTES - 1,
                             (uintptr_t)endless + ENDLESS_BYTES};
    if (below(8) == 0)
        return (const char *)bad[below(COUNT_OF(bad))]; // NOLINT(performance-no-int-to-ptr)
    return below(4) ? last_name : endless;
}

/* A name argument lies within its function's record, and a detail holds pointers and numbers. */
static const void *any_record(size_t offset)
{
    static uint64_t records[8][sizeof(struct tapvm_usdt_stack) / sizeof(uint64_t) + 1];
    if (below(8) == 0)
        return any_text();
    uint64_t *record = records[serial++ % COUNT_OF(records)];
    for (size_t i = 0; i < COUNT_OF(records[0]); i++)
        record[i] = below(4) ? (uintptr_t)any_text() : any_number();
    /* The fields where a count might stand are sometimes in range. */
    record[1] = below(2) ? record[1] : below((uint64_t)2 * TAPVM_USDT_MAX_FRAMES);
    return (const char *)record + offset;
}

#define ANY_TEXT (below(4) ? any_record(TAPVM_USDT_NAME_OFFSET) : any_text())
#define ANY_NUMBER any_number()
#define ANY_DETAIL any_record(0)
#define DECLARE(kind, name) name = (uint64_t)ANY_##kind
#define NAME(kind, name) name
#define SITE(name, ...) STAP_PROBEV(tapvm, name, __VA_ARGS__)
#define FIRE(name, ...)                                                                            \
    static void fire_##name(void)                                                                  \
    {                                                                                              \
        uint64_t USDT_EACH(DECLARE, __VA_ARGS__);                                                  \
        SITE(name, USDT_EACH(NAME, __VA_ARGS__));                                                  \
    }
USDT_PROBES(FIRE)

void lie_for_ever(int door, uint64_t inode)
{
    anchor.inode = inode;
    anchor.descriptor = door;
    endless =
        mmap(NULL, 2 * ENDLESS_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(endless, '"', ENDLESS_BYTES);
    mprotect(endless + ENDLESS_BYTES, ENDLESS_BYTES, PROT_NONE);
    puts("ready");
    fflush(stdout);
    char name[64];
    for (last_name = name;;) {
        int size = snprintf(name, sizeof name, "\"\\\n\x1b[2J\xff\xe6%" PRIx64, serial);
        memcpy(endless, name, (size_t)size);
#define CALL(name, ...)                                                                            \
    if (tapvm_##name##_semaphore)                                                                  \
        fire_##name();
        USDT_PROBES(CALL)
    }
}
