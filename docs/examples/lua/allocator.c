/*
 * Once a process has a second thread, such as the framework's watcher, malloc starts to take locks.
 * That cost orders.lua 2%. So small blocks come from lists of their own, one for each size.
 */
#include "allocator.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define GRAIN 16
#define LARGEST_SMALL 512
#define SLAB_BYTES 65536

static struct free_block {
    struct free_block *next;
} * free_blocks[LARGEST_SMALL / GRAIN + 1];

/* What is left of the newest slab. Slabs are never given back. */
static char *slab;
static size_t slab_bytes;

static void *take(size_t size)
{
    if (size > LARGEST_SMALL)
        return malloc(size);
    size_t grains = howmany(size, GRAIN);
    struct free_block *block = free_blocks[grains];
    if (block) {
        free_blocks[grains] = block->next;
        return block;
    }
    if (slab_bytes < grains * GRAIN) {
        slab = malloc(SLAB_BYTES);
        slab_bytes = slab ? SLAB_BYTES : 0;
    }
    if (!slab)
        return NULL;
    slab_bytes -= grains * GRAIN;
    return slab + slab_bytes;
}

static void give_back(void *block, size_t size)
{
    if (size > LARGEST_SMALL) {
        free(block);
        return;
    }
    struct free_block **list = &free_blocks[howmany(size, GRAIN)];
    *(struct free_block *)block = (struct free_block){*list};
    *list = block;
}

void *allocate(void *unused, void *block, size_t old_size, size_t size)
{
    (void)unused;
    if (!block)
        return size ? take(size) : NULL;
    if (old_size > LARGEST_SMALL && size > LARGEST_SMALL)
        return realloc(block, size);
    void *moved = size ? take(size) : NULL;
    if (moved)
        memcpy(moved, block, MIN(old_size, size));
    if (moved || !size)
        give_back(block, old_size);
    return moved;
}
