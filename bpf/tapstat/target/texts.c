/* Keeps each of a target's strings once, in printable form. */
#include "bpf/tapstat/target/texts.h"

#include "probes/base/text.h"

#include <stdlib.h>
#include <string.h>

/* Longer than any that an honest VM sends. */
#define LONGEST_TEXT_BYTES (32 << 10)

const char *texts_add(struct set *texts, const char *text)
{
    char *printable = text ? text_printable(text, strlen(text)) : strdup("");
    if (!printable)
        return NULL;
    size_t size = strlen(printable);
    const char *copy = size <= LONGEST_TEXT_BYTES && texts->bytes < MAX_TEXTS_BYTES
                           ? set_add(texts, printable, size, size + 1)
                           : set_find(texts, printable, size);
    free(printable);
    return copy;
}

const char *texts_add_member(struct set *texts, const json_t *object, const char *key)
{
    return texts_add(texts, json_string_value(json_object_get(object, key)));
}
