/* Growable arrays. A zeroed one is empty; its owner frees `items`. */
#ifndef PROBES_BASE_ARRAY_H
#define PROBES_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Both are false when memory runs out, and then change nothing. Growth moves the items. */
#define ARRAY_RESERVE(array, wanted)                                                               \
    ((wanted) <= (array)->capacity || array_grow(&(array)->items, &(array)->capacity, (wanted),    \
                                                 sizeof(__typeof__(*(array)->items))))
#define ARRAY_PUSH(array, ...)                                                                     \
    (ARRAY_RESERVE(array, (array)->count + 1) &&                                                   \
     ((array)->items[(array)->count] = (__VA_ARGS__), ++(array)->count))

bool array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

#endif
