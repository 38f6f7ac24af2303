/*
 * A hash set of items that start with their keys. It owns them, and they never move. A zeroed set
 * is empty. Each hashes with a secret of its own, so a guest cannot choose names that make it slow.
 */
#ifndef PROBES_BASE_SET_H
#define PROBES_BASE_SET_H

#include "probes/base/array.h"

#include <stdint.h>

struct set {
    ARRAY(void *) list; /* in the order of their arrival */
    size_t bytes;       /* roughly what it takes, with its items */

    struct set_slot *slots;
    size_t slot_count; /* zero or a power of two */
    uint64_t secret;
};

/* Keys are compared as bytes, so they have no padding. NULL if there is none. */
void *set_find(const struct set *set, const void *key, size_t key_size);
/* Finds the item, or else adds one that is zero after its key. NULL without memory. */
void *set_add(struct set *set, const void *key, size_t key_size, size_t item_size);
/* The same, but NULL where the set would have more than `most_items`. */
void *set_add_within(struct set *set, size_t most_items, const void *key, size_t key_size,
                     size_t item_size);
void set_clear(struct set *set);

#endif
