/* Look-ups in a compiled function's tables. */
#include "vm/code/image.h"

#include <stdlib.h>

void image_free(struct image *image)
{
    free(image->bytes);
    free(image->regions);
#define FREE(name) free(image->name.items);
    IMAGE_TABLES(FREE)
    site_table_free(&image->probes);
    twin_free(image->twin);
}

void twin_free(struct twin *twin)
{
    if (!twin)
        return;
    image_free(&twin->image);
    free(twin->assembly);
    free(twin);
}

bool image_has_entry_loop(const struct image *image, uint32_t offset)
{
    size_t at = PARTITION_POINT(i, image->entry_loops.count, image->entry_loops.items[i] < offset);
    return at < image->entry_loops.count && image->entry_loops.items[at] == offset;
}

static size_t first_row_after(const struct address_row *rows, size_t count, uint32_t address)
{
    return PARTITION_POINT(i, count, rows[i].address <= address);
}

const struct native_site *image_site_at(const struct image *image, uint32_t address)
{
    size_t after = first_row_after(image->rows.items, image->rows.count, address);
    return &image->sites.items[after ? image->rows.items[after - 1].site - 1 : 0];
}

const struct native_site *image_fault_site(const struct image *image, uint32_t address)
{
    if (!image->accesses.count)
        return image_site_at(image, address);
    size_t mark = first_row_after(image->accesses.items, image->accesses.count, address);
    return &image->sites
                .items[mark < image->accesses.count ? image->accesses.items[mark].site - 1 : 0];
}
