/* Reads the lists that sections are made of. */
#ifndef VM_DECODE_ITEM_LIST_H
#define VM_DECODE_ITEM_LIST_H

#include <stdlib.h>
#include <sys/param.h>

#include "vm/module/reader.h"

/* The length of a list whose items take a byte at least, which bounds what is allocated for it. */
static inline uint32_t read_count(struct reader *reader, uint32_t limit, const char *items)
{
    const uint8_t *where = reader->at;
    uint32_t count = read_u32(reader);
    if (count > reader_left(reader))
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED,
                    "length out of bounds: %u %s cannot fit in %u bytes", count, items,
                    reader_left(reader));
    else if (count > limit)
        reader_fail(reader, where, TAPVM_ERROR_LIMIT, "more than %u %s", limit, items);
    return reader->error ? 0 : count;
}

/* Zeroed. NULL only with a failure in the reader. */
static inline void *allocate(struct reader *reader, size_t count, size_t item_size)
{
    void *items = calloc(MAX(count, 1), item_size);
    if (!items)
        reader_fail_without_memory(reader);
    return items;
}

/* Starts the item at `index`, unless the list is over or broken. */
static inline bool next_item(struct reader *reader, const char *item, uint32_t index, uint32_t end)
{
    bool has_next = index < end && !reader->error;
    reader->item = has_next ? item : NULL;
    reader->index = index;
    return has_next;
}

#endif
