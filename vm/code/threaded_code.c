/* Looks up positions in threaded code. */
#include "vm/code/threaded_code.h"

#include "probes/base/array.h"

#include <stdlib.h>

void code_free(struct code *code)
{
    if (!code)
        return;
    site_table_free(&code->sites);
    free(code->positions);
    free(code->origins);
    free(code->landings);
    free(code->cells);
    free(code);
}

size_t code_size_bytes(const struct code *code)
{
    return code->cell_count * sizeof(cell);
}

static uint32_t key_of(const struct position *position, bool by_cell)
{
    return by_cell ? position->cell : position->offset;
}

static uint32_t count_below(const struct code *code, bool by_cell, uint32_t key)
{
    return PARTITION_POINT(i, code->position_count, key_of(&code->positions[i], by_cell) < key);
}

static const struct position *find(const struct code *code, bool by_cell, uint32_t key,
                                   unsigned kinds)
{
    const struct position *found = NULL;
    for (uint32_t i = count_below(code, by_cell, key);
         i < code->position_count && key_of(&code->positions[i], by_cell) == key; i++) {
        if (!(code->positions[i].kind & kinds))
            continue;
        found = &code->positions[i];
        /* Of loops that start at one op, take the innermost: nothing runs between them. */
        if (found->kind != AT_LOOP)
            break;
    }
    return found;
}

const struct position *code_position_at(const struct code *code, const cell *ip, unsigned kinds)
{
    return find(code, true, (uint32_t)(ip - code->cells), kinds);
}

const struct position *code_position_of(const struct code *code, uint32_t offset, unsigned kinds)
{
    return find(code, false, offset, kinds);
}

uint32_t code_offset_before(const struct code *code, const cell *ip)
{
    size_t count = PARTITION_POINT(i, code->origin_count, code->cells + code->origins[i].cell < ip);
    return count ? code->origins[count - 1].offset : 0;
}
