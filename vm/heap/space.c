/* Reserves the heap's addresses, and hands them out in blocks. */
#include "vm/heap/space.h"

#include <sys/mman.h>
#include <sys/param.h>

#define FIRST_BLOCK_COUNT 8
/* As for a linear memory, huge pages would bloat a small heap. */
#define SMALL_PAGES_BYTES ((size_t)2 << 20)

static size_t bytes_of(uint64_t blocks)
{
    return blocks * HEAP_BLOCK_BYTES;
}

struct heap_space *space_new(uint64_t limit_bytes)
{
    struct heap_space *space = calloc(1, sizeof(*space));
    if (!space)
        return NULL;
    /* Objects never move, so a large one may find no gap below the limit. Gaps cost no memory. */
    space->reserved_blocks = (uint32_t)(2 * limit_bytes / HEAP_BLOCK_BYTES);
    size_t bytes = bytes_of(space->reserved_blocks);
    space->base = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space->base == MAP_FAILED) {
        free(space);
        return NULL;
    }
    if (bytes > SMALL_PAGES_BYTES)
        madvise(space->base + SMALL_PAGES_BYTES, bytes - SMALL_PAGES_BYTES, MADV_HUGEPAGE);
    memset(space->unswept, 0xff, sizeof(space->unswept));
    return space;
}

void space_free(struct heap_space *space)
{
    if (!space)
        return;
    munmap(space->base, bytes_of(space->reserved_blocks));
    free(space->blocks);
    free(space->marks);
    free(space->new_marks);
    free(space);
}

static bool lengthen(void *array_pointer, size_t old_count, size_t count, size_t item_bytes)
{
    char *items;
    memcpy((void *)&items, array_pointer, sizeof(items));
    items = reallocarray(items, count, item_bytes);
    if (!items)
        return false;
    memset(items + old_count * item_bytes, 0, (count - old_count) * item_bytes);
    memcpy(array_pointer, (void *)&items, sizeof(items));
    return true;
}

/* Only as needed, since writable pages count against `ulimit -d` even while they are untouched. */
static bool grow(struct heap_space *space, uint64_t wanted)
{
    uint32_t old = space->block_count;
    if (wanted > space->reserved_blocks)
        return false;
    size_t count = MIN(MAX(wanted, MAX(old + old / 2, FIRST_BLOCK_COUNT)), space->reserved_blocks);
    size_t mark_bytes = MARK_WORDS_OF_A_BLOCK * sizeof(uint64_t);
    if (!lengthen((void *)&space->blocks, old, count, sizeof(*space->blocks)) ||
        !lengthen((void *)&space->marks, old, count, mark_bytes) ||
        !lengthen((void *)&space->new_marks, old, count, mark_bytes) ||
        mprotect(block_start(space, old), bytes_of(count - old), PROT_READ | PROT_WRITE) != 0)
        return false;
    space->block_count = (uint32_t)count;
    return true;
}

/* The first gap that fits, from `first` on. It may lie past the last block. */
static uint32_t find_gap(const struct heap_space *space, uint32_t first, uint64_t count)
{
    for (uint32_t at = first; at < space->block_count && at - first < count; at++)
        if (space->blocks[at].use != BLOCK_FREE)
            first = at + 1;
    return first;
}

uint32_t space_take_blocks(struct heap_space *space, uint64_t count, uint64_t most_blocks,
                           bool wants_zeros)
{
    if (space->used_blocks + count > most_blocks)
        return NO_HEAP_BLOCK;
    uint32_t *cursor = count == 1 ? &space->first_free : &space->first_free_span;
    uint32_t first = find_gap(space, *cursor, count);
    if (first + count > space->block_count && !grow(space, first + count))
        return NO_HEAP_BLOCK;
    *cursor = first + (uint32_t)count;
    space->used_blocks += (uint32_t)count;
    for (uint32_t i = first; i < *cursor; i++) {
        if (space->blocks[i].is_resident && wants_zeros)
            memset(block_start(space, i), 0, HEAP_BLOCK_BYTES);
        space->resident_blocks += !space->blocks[i].is_resident;
        space->blocks[i] =
            (struct heap_block){.use = BLOCK_CONTINUED, .span = i - first, .is_resident = true};
    }
    if (space->resident_blocks > most_blocks)
        space_release_blocks(space, 0);
    return first;
}

void space_release_blocks(struct heap_space *space, uint64_t kept)
{
    uint32_t spare = 0; /* how many just before this one are to go */
    for (uint32_t i = 0; i <= space->block_count; i++) {
        struct heap_block *block = i < space->block_count ? &space->blocks[i] : NULL;
        if (block && block->use == BLOCK_FREE && block->is_resident) {
            if (!kept) {
                block->is_resident = false;
                spare++;
                continue;
            }
            kept--;
        }
        /* It fails for locked memory, whose blocks must read as zeros all the same. */
        if (spare && madvise(block_start(space, i - spare), bytes_of(spare), MADV_DONTNEED) != 0)
            memset(block_start(space, i - spare), 0, bytes_of(spare));
        space->resident_blocks -= spare;
        spare = 0;
    }
}

struct object *space_object_around(const struct heap *heap, uintptr_t address)
{
    const struct heap_space *space = heap->space;
    if (!space || address - (uintptr_t)space->base >= bytes_of(space->block_count))
        return NULL;
    size_t offset = address - (uintptr_t)space->base;
    uint32_t number = (uint32_t)(offset / HEAP_BLOCK_BYTES);
    const struct heap_block *block = &space->blocks[number];
    if (block->use == BLOCK_FREE)
        return NULL;
    if (block->use != BLOCK_OF_CELLS)
        return (struct object *)block_start(space,
                                            number - (block->use == BLOCK_LARGE ? 0 : block->span));

    uint32_t within = offset % HEAP_BLOCK_BYTES;
    within -= within % block->cell_bytes;
    if (within + block->cell_bytes > HEAP_BLOCK_BYTES)
        return NULL;
    /* Allocation goes through a block in order, so it has filled every cell before its run. */
    char *start = block_start(space, number), *place = start + within;
    uintptr_t next = (uintptr_t)heap->runs[block->size_class].next;
    bool is_passed = next > (uintptr_t)place && next <= (uintptr_t)start + HEAP_BLOCK_BYTES;
    return block->is_full || is_passed || is_marked(space->marks, granule_of(space, place))
               ? (struct object *)place
               : NULL;
}
