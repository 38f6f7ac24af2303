/* The main loop of every benchmark guest. It takes work sizes from its arguments or else from
 * standard input, one a line, and answers each with "CHECKSUM NANOSECONDS". A guest that stays
 * alive and times itself leaves start-up and warm-up out, on every engine alike. */
#include "rounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define UNITS_BETWEEN_NOTES 64

static volatile uint32_t progress;

_Noreturn void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* The rarely called function, for a tracer to select in the midst of the timed work. */
__attribute__((noinline)) static void note_progress(uint32_t seed)
{
    progress = seed;
}

__attribute__((weak)) uint64_t run_units(uint32_t units)
{
    uint64_t checksum = 0;
    for (uint32_t seed = 1; seed <= units; seed++) {
        if (seed % UNITS_BETWEEN_NOTES == 1)
            note_progress(seed);
        checksum = mix(checksum, run_unit(seed));
    }
    return checksum;
}

static void run_round(const char *size)
{
    uint32_t units = strtoul(size, NULL, 10);
    uint64_t start_ns = now_ns();
    uint64_t checksum = run_units(units);
    printf("%016" PRIx64 " %" PRIu64 "\n", checksum, now_ns() - start_ns);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    prepare();
    for (int i = 1; i < argc; i++)
        run_round(argv[i]);
    char line[32];
    while (argc <= 1 && fgets(line, sizeof line, stdin))
        run_round(line);
    return 0;
}
