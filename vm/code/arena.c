/* Allocates executable memory. Freed pages go back to the OS. */
#include "vm/code/arena.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "probes/base/array.h"
#include "probes/base/fork_guard.h"
#include "vm/arch/cpu.h"

#define ARENA_BYTES ((size_t)2 << 30)
/* What is made writable at once. */
#define WINDOW_BYTES ((size_t)256 << 10)

struct hole {
    size_t start, end;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(uint8_t *) base;
static _Atomic(const char *) problem;
static ARRAY(struct hole) holes; /* in order, and never adjacent */
static struct hole writable;

static bool reserve(void)
{
    if (base)
        return true;
    if (!ARRAY_RESERVE(&holes, 1))
        return false;
    void *range =
        mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    problem = range == MAP_FAILED
                  ? "2 GiB of address space cannot be reserved for machine code, so "
                    "guests are interpreted; raise `ulimit -v`"
                  : NULL;
    if (problem)
        return false;
    holes.items[holes.count++] = (struct hole){0, ARENA_BYTES};
    base = range;
    return true;
}

static void remove_hole(size_t index)
{
    holes.count--;
    memmove(&holes.items[index], &holes.items[index + 1],
            (holes.count - index) * sizeof(struct hole));
}

static void seal(void)
{
    if (writable.end)
        mprotect(base + writable.start, writable.end - writable.start, PROT_READ | PROT_EXEC);
    writable = (struct hole){0};
}

/* The thread that would have done it is gone. */
static void seal_in_child(void *unused)
{
    (void)unused;
    seal();
}

STATIC_FORK_GUARD(.mutex = &lock, .in_child = seal_in_child)

/* Neighbours on the same pages may be running, so those stay executable throughout. */
static bool make_writable(size_t start, size_t end)
{
    if (start >= writable.start && end <= writable.end)
        return true;
    seal();
    struct hole pages = {start - start % PAGE_BYTES, roundup(end, WINDOW_BYTES)};
    if (mprotect(base + pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE | PROT_EXEC)) {
        if (errno != ENOMEM)
            problem = "this process may not make memory executable, so guests are interpreted; "
                      "look for systemd's MemoryDenyWriteExecute, PR_SET_MDWE, seccomp or SELinux";
        return false;
    }
    writable = pages;
    return true;
}

void arena_seal(void)
{
    pthread_mutex_lock(&lock);
    seal();
    pthread_mutex_unlock(&lock);
}

const uint8_t *arena_add(const void *code, size_t size)
{
    const uint8_t *placed = NULL;
    pthread_mutex_lock(&lock);
    /* Untouched space first: perf cannot tell two functions at one address apart. */
    for (size_t i = reserve() ? holes.count : 0; i-- > 0;) {
        struct hole *hole = &holes.items[i];
        if (hole->end - hole->start < size)
            continue;
        if (make_writable(hole->start, hole->start + size)) {
            placed = memcpy(base + hole->start, code, size);
            hole->start += roundup(size, CACHE_LINE_BYTES);
        }
        if (hole->start == hole->end)
            remove_hole(i);
        break;
    }
    pthread_mutex_unlock(&lock);
    return placed;
}

const char *arena_problem(void)
{
    return problem;
}

static void give_back_pages(struct hole hole, struct hole freed)
{
    size_t start = MAX(roundup(hole.start, PAGE_BYTES), freed.start / PAGE_BYTES * PAGE_BYTES);
    size_t end = MIN(hole.end / PAGE_BYTES * PAGE_BYTES, roundup(freed.end, PAGE_BYTES));
    if (start < end)
        madvise(base + start, end - start, MADV_DONTNEED);
}

void arena_remove(const uint8_t *code, size_t size)
{
    struct hole freed = {.start = (size_t)(code - base)};
    freed.end = freed.start + roundup(size, CACHE_LINE_BYTES);
    struct hole hole = freed;
    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (at < holes.count && holes.items[at].end < hole.start)
        at++;
    while (at < holes.count && holes.items[at].start <= hole.end) {
        hole = (struct hole){MIN(hole.start, holes.items[at].start),
                             MAX(hole.end, holes.items[at].end)};
        remove_hole(at);
    }
    /* Without memory to note it, the space is merely lost. */
    if (ARRAY_RESERVE(&holes, holes.count + 1)) {
        memmove(&holes.items[at + 1], &holes.items[at], (holes.count++ - at) * sizeof(hole));
        holes.items[at] = hole;
    }
    give_back_pages(hole, freed);
    pthread_mutex_unlock(&lock);
}

void arena_range(uintptr_t *start, uintptr_t *end)
{
    pthread_mutex_lock(&lock);
    *start = reserve() ? (uintptr_t)base : 0;
    *end = *start ? *start + ARENA_BYTES : 0;
    pthread_mutex_unlock(&lock);
}

bool arena_contains(uintptr_t address)
{
    uintptr_t start = (uintptr_t)base;
    return start && address - start < ARENA_BYTES;
}
