/*
 * The one map: a hash set of items that start with their keys. It owns them, and they never move.
 * A zeroed set is empty. No choice of keys makes it slow, and no order depends on their hashes.
 */
#ifndef PROBES_BASE_SET_H
#define PROBES_BASE_SET_H

#include "probes/base/array.h"

#include <stdint.h>

/* About what an item takes beyond its own size. */
#define SET_OVERHEAD_BYTES 64

struct set {
    ARRAY(void *); /* the items, in the order of their arrival, which the owner may change */
    size_t bytes;  /* of the items, with their overhead */

    struct set_entry **slots;
    size_t slot_count; /* zero or a power of two */
};

/* Keys are compared as bytes, so they have no padding. NULL if there is none. */
void *set_find(const struct set *set, const void *key, size_t key_size);
/* Finds the item, or else adds one that is zero after its key. NULL without memory. */
void *set_add(struct set *set, const void *key, size_t key_size, size_t item_size);
/* The same, but NULL where the set would have more than `most_items`. */
void *set_add_within(struct set *set, size_t most_items, const void *key, size_t key_size,
                     size_t item_size);
/* Frees the item. The last of `items` takes its place, so a loop that removes runs backwards. */
void set_remove(struct set *set, const void *item);
/* Undoes one of the additions that gave this item, and removes it with the last. Accepts NULL. */
void set_release(struct set *set, const void *item);
void set_clear(struct set *set);

#endif
