/* A bump allocator. */
#include "vm/component/scratch.h"

#include <stdlib.h>
#include <sys/param.h>

#define BLOCK_BYTES 16384

struct scratch_block {
    struct scratch_block *next;
    _Alignas(16) uint8_t bytes[];
};

void scratch_open(struct scratch *scratch, uint64_t memory_bytes)
{
    scratch->budget_bytes = SCRATCH_BASE_BYTES + SCRATCH_MEMORY_FACTOR * memory_bytes;
    scratch->free = scratch->first;
    scratch->end = scratch->first + sizeof scratch->first;
    scratch->blocks = NULL;
}

void scratch_close(struct scratch *scratch)
{
    while (scratch->blocks) {
        struct scratch_block *block = scratch->blocks;
        scratch->blocks = block->next;
        free(block);
    }
}

bool scratch_charge(struct scratch *scratch, uint64_t bytes)
{
    if (bytes > scratch->budget_bytes)
        return false;
    scratch->budget_bytes -= bytes;
    return true;
}

static uint8_t *add_block(struct scratch *scratch, uint64_t bytes)
{
    struct scratch_block *block =
        scratch_charge(scratch, bytes) ? malloc(sizeof *block + bytes) : NULL;
    if (!block)
        return NULL;
    block->next = scratch->blocks;
    scratch->blocks = block;
    return block->bytes;
}

void *scratch_take(struct scratch *scratch, uint64_t bytes)
{
    if (bytes > (size_t)(scratch->end - scratch->free)) {
        if (bytes > BLOCK_BYTES / 4)
            return add_block(scratch, bytes);
        uint8_t *block = add_block(scratch, BLOCK_BYTES);
        if (!block)
            return NULL;
        scratch->free = block;
        scratch->end = block + BLOCK_BYTES;
    }
    void *taken = scratch->free;
    scratch->free += roundup(bytes, 16);
    return taken;
}
