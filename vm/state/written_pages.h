/* Asks the kernel which pages of a private mapping have been written. It needs Linux 6.7. */
#ifndef VM_STATE_WRITTEN_PAGES_H
#define VM_STATE_WRITTEN_PAGES_H

#include <stddef.h>
#include <stdint.h>

#define MOST_WRITTEN_RANGES 256

struct written_pages {
    size_t count;
    struct written_range {
        uint64_t start, end, categories; /* the kernel's `struct page_region` */
    } ranges[MOST_WRITTEN_RANGES];
    uint64_t known_end; /* from this address on, any page may have been written */
};

/* A descriptor for this process, and not for its forks; or -1 if the kernel cannot tell. */
int written_pages_open(void);

/* Lists the first of them, up to `most_pages`. After any failure `known_end` is `start`. */
void written_pages_find(int pagemap, const void *start, size_t bytes, size_t most_pages,
                        struct written_pages *found);

#endif
