/* Memory for the lifted values of one call. It is freed all at once, and has a budget. */
#ifndef VM_COMPONENT_SCRATCH_H
#define VM_COMPONENT_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Lists and strings may overlap in the guest, so a page of memory can describe terabytes. One call
 * may lift this much, and SCRATCH_MEMORY_FACTOR times the guest's memory.
 */
#define SCRATCH_BASE_BYTES ((uint64_t)32 << 20)
#define SCRATCH_MEMORY_FACTOR 4

struct scratch {
    uint64_t budget_bytes;
    uint8_t *free, *end;
    struct scratch_block *blocks;
    _Alignas(16) uint8_t first[1024]; /* so that most calls allocate nothing */
};

void scratch_open(struct scratch *scratch, uint64_t memory_bytes);
/* Accepts a zeroed one. */
void scratch_close(struct scratch *scratch);

/* For bytes that stay in the guest, but that somebody will read. False past the budget. */
bool scratch_charge(struct scratch *scratch, uint64_t bytes);
/* NULL past the budget, or without memory. */
void *scratch_take(struct scratch *scratch, uint64_t bytes);

#endif
