/* Reading a page that was never touched would fault it in, so the kernel is asked first. */
#include "vm/cli/memory_extents.h"

#include <fcntl.h>
#include <unistd.h>

#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)

/* A word for each page, from malloc, or NULL. Unlike mincore it knows of pages in swap. */
static uint64_t *read_page_map(const struct memory *memory, uint64_t bytes, size_t page_bytes)
{
    int file = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    size_t size = bytes / page_bytes * sizeof(uint64_t);
    off_t start = (off_t)((uintptr_t)memory->base / page_bytes * sizeof(uint64_t));
    uint64_t *words = size ? malloc(size) : NULL;
    if (words && pread(file, words, size, start) != (ssize_t)size) {
        free(words);
        words = NULL;
    }
    close(file);
    return words;
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static bool add_page(memory_extents *extents, struct memory_extent page, uint64_t least_gap)
{
    if (!extents->count)
        return ARRAY_PUSH(extents, page);
    struct memory_extent *last = &extents->items[extents->count - 1];
    if (page.memory != last->memory || page.start - (last->start + last->bytes) > least_gap)
        return ARRAY_PUSH(extents, page);
    last->bytes = page.start + page.bytes - last->start;
    return true;
}

bool memory_find_extents(const struct memory *memory, uint32_t index, size_t most,
                         memory_extents *extents)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    uint64_t size = memory_bytes(memory);
    uint64_t *page_map = read_page_map(memory, size, page_bytes);
    bool has_memory = true;
    for (uint64_t start = 0; start < size && has_memory; start += page_bytes) {
        bool is_touched =
            !page_map || page_map[start / page_bytes] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED);
        if (is_touched && !is_zero(memory->base + start, page_bytes))
            has_memory =
                add_page(extents, (struct memory_extent){start, page_bytes, index}, size / most);
    }
    free(page_map);
    return has_memory;
}
