/* Growable and sorted arrays. A zeroed one is empty; its owner frees `items`. */
#ifndef PROBES_BASE_ARRAY_H
#define PROBES_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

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

/* These keep the order. The caller of ARRAY_INSERT has reserved the room. */
#define ARRAY_INSERT(array, index, ...)                                                            \
    (memmove((void *)&(array)->items[(index) + 1], (void *)&(array)->items[index],                 \
             ((array)->count++ - (index)) * sizeof(__typeof__(*(array)->items))),                  \
     (array)->items[index] = (__VA_ARGS__))
#define ARRAY_REMOVE(array, index)                                                                 \
    memmove((void *)&(array)->items[index], (void *)&(array)->items[(index) + 1],                  \
            (--(array)->count - (index)) * sizeof(__typeof__(*(array)->items)))

/* An empty array may have NULL for its items, which qsort does not accept. */
#define ARRAY_SORT(array, compare)                                                                 \
    ((array)->count ? qsort((void *)(array)->items, (array)->count,                                \
                            sizeof(__typeof__(*(array)->items)), compare)                          \
                    : (void)0)

/* For a comparison function: puts the smaller of two numbers first. */
#define ASCENDING(left, right) (((left) > (right)) - ((left) < (right)))

/*
 * Binary search: the first index `i` at which `is_before` is false, or else `count`. That is an
 * expression in `i`, and the items for which it holds come first.
 */
#define PARTITION_POINT(i, count, is_before)                                                       \
    ({                                                                                             \
        size_t low_ = 0;                                                                           \
        for (size_t high_ = (count); low_ < high_;) {                                              \
            size_t i = low_ + (high_ - low_) / 2;                                                  \
            if (is_before)                                                                         \
                low_ = (i) + 1;                                                                    \
            else                                                                                   \
                high_ = (i);                                                                       \
        }                                                                                          \
        low_;                                                                                      \
    })

bool array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

#endif
