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

/* In a table of strings: the one copy of this text's printable form. NULL stands for "". */
const char *table_add_text(struct table *table, const char *text);

void table_clear(struct table *table);

#endif
