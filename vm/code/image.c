/* Look-ups in a compiled function's tables. */
#include "vm/code/image.h"

#include <stdlib.h>

void image_free(struct image *image)
{
    free(image->bytes);
#define FREE(name) free(image->name.items);
    IMAGE_TABLES(FREE)
    site_table_free(&image->probes);
}

static int compare_offsets(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

bool image_has_entry_loop(const struct image *image, uint32_t offset)
{
    return image->entry_loops.count &&
           bsearch(&offset, image->entry_loops.items, image->entry_loops.count, sizeof(offset),
                   compare_offsets);
}

static size_t first_row_after(const struct address_row *rows, size_t count, uint32_t address)
{
    size_t after = 0;
    while (after < count) {
        size_t middle = after + (count - after) / 2;
        if (rows[middle].address <= address)
            after = middle + 1;
        else
            count = middle;
    }
    return after;
}

const struct native_site *image_site_at(const struct image *image, uint32_t address)
{
    size_t after = first_row_after(image->rows.items, image->rows.count, address);
    return &image->sites.items[after ? image->rows.items[after - 1].site - 1 : 0];
}

const struct native_site *image_fault_site(const struct image *image, uint32_t address)
{
    size_t mark = first_row_after(image->accesses.items, image->accesses.count, address);
    return &image->sites
                .items[mark < image->accesses.count ? image->accesses.items[mark].site - 1 : 0];
}
