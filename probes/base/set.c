/* Open addressing, at most half full. */
#include "probes/base/set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define FIRST_SLOT_COUNT 16
/* An item's share of the slots and of the list, and malloc's header. */
#define OVERHEAD_BYTES 64

struct set_slot {
    uint32_t hash, key_size;
    void *item; /* NULL while the slot is free */
};

static uint64_t mix(const struct set *set, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)word * set->secret;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_of(const struct set *set, const char *key, size_t size)
{
    uint64_t hash = set->secret + size, word;
    for (; size >= sizeof word; key += sizeof word, size -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = mix(set, hash ^ word);
    }
    word = 0;
    memcpy(&word, key, size);
    return (uint32_t)mix(set, mix(set, hash ^ word));
}

static void *find(const struct set *set, uint32_t hash, const void *key, size_t key_size)
{
    for (size_t i = hash;; i++) {
        const struct set_slot *slot = &set->slots[i & (set->slot_count - 1)];
        if (!slot->item || (slot->hash == hash && slot->key_size == key_size &&
                            memcmp(slot->item, key, key_size) == 0))
            return slot->item;
    }
}

static void place(struct set_slot *slots, size_t slot_count, struct set_slot slot)
{
    size_t i = slot.hash;
    while (slots[i & (slot_count - 1)].item)
        i++;
    slots[i & (slot_count - 1)] = slot;
}

/* Early in a boot there is no randomness yet, and the constant serves. */
static uint64_t new_secret(void)
{
    uint64_t secret;
    bool is_random = getrandom(&secret, sizeof secret, GRND_NONBLOCK) == sizeof secret;
    return is_random ? secret | 1 : UINT64_C(0x9e3779b97f4a7c15);
}

static bool grow(struct set *set)
{
    size_t slot_count = set->slots ? 2 * set->slot_count : FIRST_SLOT_COUNT;
    struct set_slot *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    if (!set->slots)
        set->secret = new_secret();
    for (size_t i = 0; set->slots && i < set->slot_count; i++)
        if (set->slots[i].item)
            place(slots, slot_count, set->slots[i]);
    free(set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    return true;
}

void *set_find(const struct set *set, const void *key, size_t key_size)
{
    return set->slots ? find(set, hash_of(set, key, key_size), key, key_size) : NULL;
}

void *set_add_within(struct set *set, size_t most_items, const void *key, size_t key_size,
                     size_t item_size)
{
    if (!set->slots && !grow(set))
        return NULL;
    uint32_t hash = hash_of(set, key, key_size);
    void *item = find(set, hash, key, key_size);
    if (item || set->list.count >= most_items)
        return item;

    bool has_room = 2 * set->list.count < set->slot_count || grow(set);
    item = has_room ? calloc(1, item_size) : NULL;
    if (!item || !ARRAY_PUSH(&set->list, item)) {
        free(item);
        return NULL;
    }
    place(set->slots, set->slot_count, (struct set_slot){hash, (uint32_t)key_size, item});
    set->bytes += item_size + OVERHEAD_BYTES;
    return memcpy(item, key, key_size);
}

void *set_add(struct set *set, const void *key, size_t key_size, size_t item_size)
{
    return set_add_within(set, SIZE_MAX, key, key_size, item_size);
}

void set_clear(struct set *set)
{
    for (size_t i = 0; i < set->list.count; i++)
        free(set->list.items[i]);
    free((void *)set->list.items);
    free(set->slots);
    *set = (struct set){0};
}
