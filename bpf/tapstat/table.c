/* Tables, on jansson's hash table, which takes any bytes as a key. */
#include "bpf/tapstat/table.h"

#include "probes/support/text.h"

#include <stdlib.h>
#include <string.h>

#define ENTRY_BYTES 128
/* Longer than any that an honest VM sends. */
#define LONGEST_TEXT_BYTES (32 << 10)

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

void *table_add_within(struct table *table, size_t most_items, const void *key, size_t key_size,
                       size_t item_size)
{
    return table->list.count < most_items ? table_add(table, key, key_size, item_size)
                                          : table_find(table, key, key_size);
}

void table_clear(struct table *table)
{
    for (size_t i = 0; i < table->list.count; i++)
        free(table->list.items[i]);
    free((void *)table->list.items);
    json_decref(table->positions);
    *table = (struct table){0};
}

const char *texts_add(struct texts *texts, const char *text)
{
    char *printable = text ? text_printable(text, strlen(text)) : strdup("");
    if (!printable)
        return NULL;
    size_t size = strlen(printable);
    const char *copy = table_find(&texts->table, printable, size);
    if (!copy && size <= LONGEST_TEXT_BYTES && texts->bytes < MAX_TEXTS_BYTES) {
        copy = table_add(&texts->table, printable, size, size + 1);
        texts->bytes += 2 * size + ENTRY_BYTES; /* jansson copies the key */
    }
    free(printable);
    return copy;
}

void texts_clear(struct texts *texts)
{
    table_clear(&texts->table);
    texts->bytes = 0;
}
