/* A set of items that start with their keys. Items never move. A zeroed table is empty. */
#ifndef BPF_TAPSTAT_TABLE_H
#define BPF_TAPSTAT_TABLE_H

#include "probes/support/array.h"

#include <jansson.h>

struct table {
    ARRAY(void *) list; /* in the order of their arrival */
    json_t *positions;  /* in the list, by key */
};

/* Keys are compared as bytes, so they have no padding. NULL if there is none. */
void *table_find(const struct table *table, const void *key, size_t key_size);

/* Finds the item, or else adds one that is zero after its key. NULL without memory. */
void *table_add(struct table *table, const void *key, size_t key_size, size_t item_size);

/* The same, but NULL where the table would have more than `most_items`. */
void *table_add_within(struct table *table, size_t most_items, const void *key, size_t key_size,
                       size_t item_size);

void table_clear(struct table *table);

#define MAX_TEXTS_BYTES (32 << 20)

/* A set of strings. A zeroed one is empty. */
struct texts {
    struct table table;
    size_t bytes; /* roughly, the table's own included */
};

/* The one copy of this text's printable form, where NULL stands for "". NULL without room. */
const char *texts_add(struct texts *texts, const char *text);
void texts_clear(struct texts *texts);

#endif
