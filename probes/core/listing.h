/* A function's instructions and blocks in compact form, built when first counted or probed. */
#ifndef PROBES_CORE_LISTING_H
#define PROBES_CORE_LISTING_H

#include <tapvm/code.h>

/* One allocation, which never changes and belongs to the function. */
struct listing {
    struct listing *older; /* the one that it replaced, which some thread may still be reading */
    uint64_t rewritten_ns; /* when a relisting last did more than add instructions, or 0 */
    uint32_t instruction_count;
    uint32_t block_count;
    uint32_t first_counter;
    uint32_t call_block;    /* the one that runs once a call */
    uint32_t *block_starts; /* indices of instructions; one more than there are blocks */
    uint32_t *offsets;      /* ascending */
    uint16_t *opcodes;      /* indices into the language's table */
};

/* Any thread, without a lock. The function must have a body. */
tapvm_error *listing_of(tapvm_function *function, const struct listing **listing);

/* While `collecting`: lists the function again. After a failure it keeps its listing. */
tapvm_error *listing_renew(tapvm_function *function);
/* With those that it replaced. Accepts NULL. */
void listing_free(struct listing *listing);

/* False when no instruction starts at `offset`. */
bool listing_find(const struct listing *listing, uint32_t offset, uint32_t *instruction);

/* Whether its first block has no instructions, and only counts calls. */
static inline bool listing_has_entry_block(const struct listing *listing)
{
    return listing->block_count > 0 && listing->block_starts[1] == 0;
}

uint32_t listing_block_of(const struct listing *listing, uint32_t instruction);

#endif
