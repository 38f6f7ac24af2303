/*
 * The ioctl PAGEMAP_SCAN, which the oldest kernel headers that we build with do not have.
 * https://docs.kernel.org/admin-guide/mm/pagemap.html#pagemap-scan-ioctl
 */
#include "vm/state/written_pages.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct scan {
    uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};

#define SCAN _IOWR('f', 16, struct scan)

enum {
    IS_FILE = 1 << 2,
    IS_PRESENT = 1 << 3,
    IS_SWAPPED = 1 << 4,
    IS_ZERO_PAGE = 1 << 5
};

int written_pages_open(void)
{
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    struct scan nothing = {.size = sizeof nothing};
    if (pagemap < 0 || ioctl(pagemap, SCAN, &nothing) == 0)
        return pagemap;
    close(pagemap);
    return -1;
}

void written_pages_find(int pagemap, const void *start, size_t bytes, size_t most_pages,
                        struct written_pages *found)
{
    /* A write gives a page of its own, in memory or in swap, to what was the file's or zero. */
    struct scan scan = {.size = sizeof scan,
                        .start = (uintptr_t)start,
                        .end = (uintptr_t)start + bytes,
                        .vec = (uintptr_t)found->ranges,
                        .vec_len = MOST_WRITTEN_RANGES,
                        .max_pages = most_pages,
                        .category_inverted = IS_FILE | IS_ZERO_PAGE,
                        .category_mask = IS_FILE | IS_ZERO_PAGE,
                        .category_anyof_mask = IS_PRESENT | IS_SWAPPED,
                        .return_mask = IS_PRESENT};
    int count = pagemap < 0 ? -1 : ioctl(pagemap, SCAN, &scan);
    found->count = count < 0 ? 0 : (size_t)count;
    found->known_end = count < 0 ? scan.start : scan.walk_end;
}
