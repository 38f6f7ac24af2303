/*
 * Takes the place of rounds.c and of libc, which has no build for wasm64. It does a fixed amount of
 * work, and traps if the guest's own checks fail.
 */
#include "../rounds.h"

#include <string.h>

#define PAGE_BYTES 65536

void *allocate(size_t count, size_t size)
{
    size_t old_pages = __builtin_wasm_memory_grow(0, count * size / PAGE_BYTES + 1);
    if (old_pages == SIZE_MAX)
        fail("out of memory");
    return (void *)(old_pages * PAGE_BYTES);
}

void fail(const char *message)
{
    (void)message;
    __builtin_trap();
}

int memcmp(const void *first, const void *second, size_t size)
{
    const uint8_t *a = first, *b = second;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

__attribute__((export_name("work"))) uint64_t work(uint32_t units);
uint64_t work(uint32_t units)
{
    uint64_t checksum = 0;
    prepare();
    for (uint32_t seed = 0; seed < units; seed++)
        checksum = mix(checksum, run_unit(seed));
    return checksum;
}
