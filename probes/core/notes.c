#include "probes/core/notes.h"

#include <stdlib.h>

struct note {
    struct note *next;
    const void *key;
    char bytes[];
};

static struct note *first_of(uint64_t list)
{
    union {
        uint64_t bits;
        struct note *note;
    } first = {list};
    return first.note;
}

void *notes_add(uint64_t *list, const void *key, size_t size)
{
    struct note *note = malloc(sizeof *note + size);
    if (!note)
        return NULL;
    *note = (struct note){.next = first_of(*list), .key = key};
    *list = (uintptr_t)note;
    return note->bytes;
}

const void *notes_find(uint64_t list, const void *key)
{
    for (struct note *note = first_of(list); note; note = note->next)
        if (note->key == key)
            return note->bytes;
    return NULL;
}

void notes_free(uint64_t *list)
{
    for (struct note *note; (note = first_of(*list)); free(note))
        *list = (uintptr_t)note->next;
}
