/* Builds a table of probed sites. */
#include "vm/code/site_table.h"

#include <stdlib.h>

static void drop_types(struct site_table *table, uint32_t height)
{
    for (; table->height > height; table->height--)
        table->top_type = table->types.items[table->top_type - 1].below;
}

bool site_table_describe(struct site_table *table, uint32_t operand, tapvm_type type)
{
    drop_types(table, operand);
    if (!ARRAY_PUSH(&table->types, (struct type_node){type, table->top_type}))
        return false;
    table->top_type = (uint32_t)table->types.count;
    table->height++;
    return true;
}

bool site_table_add(struct site_table *table, enum site_event event, tapvm_instruction instruction,
                    uint32_t height)
{
    drop_types(table, height);
    return ARRAY_PUSH(&table->sites, (struct site){instruction, event, height, table->top_type});
}

void site_table_free(struct site_table *table)
{
    free(table->sites.items);
    free(table->types.items);
}
