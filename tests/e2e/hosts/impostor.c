/*
 * Passes for a VM, and fires the probes with what no VM would: bad pointers, huge numbers, and
 * names that never repeat or never end. It prints a line after each round of them, until it is
 * killed.
 */
#include "probes/live/usdt/usdt_sites.h"

#include <tapvm/tapvm.h>
#include <tapvm/usdt.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define NAMES_PER_ROUND 2000
#define ENDLESS_BYTES ((size_t)32 << 10)

/* The sites read their own text arguments, so a bad `text` can stand only behind a pointer. */
static void fire_all(const char *argument, const char *text, uint64_t number)
{
    struct tapvm_usdt_function function = {.name = text, .module = text};
    struct tapvm_usdt_count count = {.name = text, .module = text, .tier = (unsigned)number};
    const char *name = function.short_name;
    usdt_fire_instruction__count(argument, name, number, number, argument, &count);
    usdt_fire_function__count(name, number, number, number, &count);
    usdt_fire_compile__done(name, number, number, number, number, NULL);
    usdt_fire_compile__failed(name, number, number, argument);
    usdt_fire_compile__deopt(name, number, number, argument, number);
    usdt_fire_compile__invalidated(name, number, number, argument, argument);
    usdt_fire_hostcall__return(argument, argument, name, number, number, number);
    usdt_fire_trap(argument, name, number, number, argument);
    usdt_fire_memory__grow(argument, number, number, number, name, number);
    usdt_fire_guest__exit(argument, argument, number, argument, NULL);
    usdt_fire_hostcall__failed(argument, argument, name, number);
    usdt_fire_module__cpu(argument, number, number);
    usdt_fire_thread__state(number, argument, argument, number, name, number);
    usdt_fire_module__load(argument, number, number, number);
    usdt_fire_module__state(argument, number, number % 2, number, number, number);
}

int main(void)
{
    tapvm_engine *engine;
    char *endless =
        mmap(NULL, 2 * ENDLESS_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (endless == MAP_FAILED || tapvm_engine_new(NULL, &engine))
        return 1;
    memset(endless, '"', ENDLESS_BYTES);
    char *unreadable = endless + ENDLESS_BYTES;
    mprotect(unreadable, ENDLESS_BYTES, PROT_NONE);

    for (uint64_t serial = 1;; serial++) {
        char name[64];
        snprintf(name, sizeof name, "\"\\\n\xff\xe6%" PRIx64, serial);
        fire_all(name, name, 0 - serial);
        if (serial % NAMES_PER_ROUND != 0)
            continue;
        fire_all("", endless, UINT64_MAX);
        fire_all("", unreadable - 1, UINT64_MAX);
        fire_all("", unreadable, UINT64_MAX);
        fire_all("", NULL, UINT64_MAX);
        usdt_fire_instruction__count("", "", 1, 1, "", unreadable);
        puts("round");
        fflush(stdout);
    }
}
