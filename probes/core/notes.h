/* What tracers keep with a call from its entry to its return. A list lives in a `reserved` word. */
#ifndef PROBES_CORE_NOTES_H
#define PROBES_CORE_NOTES_H

#include <stddef.h>
#include <stdint.h>

/* Aligned like a pointer. NULL without memory. */
void *notes_add(uint64_t *list, const void *key, size_t size);
const void *notes_find(uint64_t list, const void *key);
/* Leaves the list empty, which is 0. */
void notes_free(uint64_t *list);

#endif
