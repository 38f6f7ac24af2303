/* Open addressing with linear probing, at most half full. */
#include "probes/base/set.h"

#include "probes/base/hash.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_SLOT_COUNT 16

struct set_entry {
    uint32_t hash, key_size, item_size;
    uint32_t index; /* in `items`, unless the owner has reordered them since */
    uint64_t additions;
    char item[];
};

static struct set_entry *entry_of(const void *item)
{
    return (struct set_entry *)((const char *)item - offsetof(struct set_entry, item));
}

/* The slot that has the key, or else the free one where it belongs. */
static struct set_entry **slot_for(const struct set *set, uint32_t hash, const void *key,
                                   size_t key_size)
{
    for (size_t i = hash;; i++) {
        struct set_entry **slot = &set->slots[i & (set->slot_count - 1)];
        if (!*slot || ((*slot)->hash == hash && (*slot)->key_size == key_size &&
                       memcmp((*slot)->item, key, key_size) == 0))
            return slot;
    }
}

static void place(struct set *set, struct set_entry *entry)
{
    *slot_for(set, entry->hash, entry->item, entry->key_size) = entry;
}

static bool grow(struct set *set)
{
    size_t slot_count = set->slots ? 2 * set->slot_count : FIRST_SLOT_COUNT;
    struct set_entry **slots = calloc(slot_count, sizeof(struct set_entry *));
    if (!slots)
        return false;
    free((void *)set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    for (size_t i = 0; i < set->count; i++)
        place(set, entry_of(set->items[i]));
    return true;
}

void *set_find(const struct set *set, const void *key, size_t key_size)
{
    struct set_entry *entry =
        set->slots ? *slot_for(set, hash_bytes(key, key_size), key, key_size) : NULL;
    return entry ? entry->item : NULL;
}

void *set_add_within(struct set *set, size_t most_items, const void *key, size_t key_size,
                     size_t item_size)
{
    uint32_t hash = hash_bytes(key, key_size);
    struct set_entry *entry = set->slots ? *slot_for(set, hash, key, key_size) : NULL;
    if (entry) {
        entry->additions++;
        return entry->item;
    }
    bool has_room = set->count < most_items && item_size <= UINT32_MAX &&
                    ARRAY_RESERVE(set, set->count + 1) &&
                    (2 * set->count < set->slot_count || grow(set));
    entry = has_room ? calloc(1, sizeof *entry + item_size) : NULL;
    if (!entry)
        return NULL;
    *entry = (struct set_entry){hash, key_size, item_size, .index = set->count, .additions = 1};
    memcpy(entry->item, key, key_size);
    place(set, entry);
    set->bytes += item_size + SET_OVERHEAD_BYTES;
    return set->items[set->count++] = entry->item;
}

void *set_add(struct set *set, const void *key, size_t key_size, size_t item_size)
{
    return set_add_within(set, SIZE_MAX, key, key_size, item_size);
}

void set_remove(struct set *set, const void *item)
{
    struct set_entry *entry = entry_of(item);
    struct set_entry **slot = slot_for(set, entry->hash, item, entry->key_size);
    *slot = NULL;
    /* A search stops at a free slot, so those that follow this one are placed anew. */
    size_t mask = set->slot_count - 1;
    for (size_t i = (size_t)(slot - set->slots) + 1; set->slots[i & mask]; i++) {
        struct set_entry *later = set->slots[i & mask];
        set->slots[i & mask] = NULL;
        place(set, later);
    }

    if (entry->index >= set->count || set->items[entry->index] != item)
        for (size_t i = 0; i < set->count; i++)
            entry_of(set->items[i])->index = i;
    set->items[entry->index] = set->items[--set->count];
    entry_of(set->items[entry->index])->index = entry->index;
    set->bytes -= entry->item_size + SET_OVERHEAD_BYTES;
    free(entry);
}

void set_release(struct set *set, const void *item)
{
    if (item && --entry_of(item)->additions == 0)
        set_remove(set, item);
}

void set_clear(struct set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(entry_of(set->items[i]));
    free((void *)set->items);
    free((void *)set->slots);
    *set = (struct set){0};
}
