/* The slow path of growable arrays. */
#include "probes/base/array.h"

bool array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = *capacity ? *capacity * 2 : 8;
    size_t grown = wanted > doubled ? wanted : doubled;
    void *items;
    memcpy(&items, items_pointer, sizeof(items));
    items = reallocarray(items, grown, item_size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof(items));
    *capacity = grown;
    return true;
}
