/* Tables, on jansson's hash table, which takes any bytes as a key. */
#include "bpf/tapstat/table.h"

#include "probes/support/text.h"

#include <stdlib.h>
#include <string.h>

void *table_find(const struct table *table, const void *key, size_t key_size)
{
    const json_t *position = json_object_getn(table->positions, key, key_size);
    return position ? table->list.items[json_integer_value(position)] : NULL;
}

void *table_add(struct table *table, const void *key, size_t key_size, size_t item_size)
{
    void *item = table_find(table, key, key_size);
    if (item)
        return item;
    if (!table->positions)
        table->positions = json_object();
    item = calloc(1, item_size);
    if (!item || !ARRAY_RESERVE(&table->list, table->list.count + 1) ||
        json_object_setn_new_nocheck(table->positions, key, key_size,
                                     json_integer((json_int_t)table->list.count)) != 0) {
        free(item);
        return NULL;
    }
    table->list.items[table->list.count++] = item;
    return memcpy(item, key, key_size);
}

const char *table_add_text(struct table *table, const char *text)
{
    char *printable = text ? text_printable(text, strlen(text)) : strdup("");
    size_t size = printable ? strlen(printable) : 0;
    const char *copy = printable ? table_add(table, printable, size, size + 1) : NULL;
    free(printable);
    return copy;
}

void table_clear(struct table *table)
{
    for (size_t i = 0; i < table->list.count; i++)
        free(table->list.items[i]);
    free((void *)table->list.items);
    json_decref(table->positions);
    *table = (struct table){0};
}
