/* A string's key is its bytes, and its item has one more for the NUL. */
#include "probes/base/intern.h"

#include "probes/base/text.h"

#include <stdlib.h>
#include <string.h>

const char *intern(struct set *strings, const char *text)
{
    size_t size = strlen(text);
    return set_add(strings, text, size, size + 1);
}

const char *intern_printable(struct set *strings, const char *text, size_t room_bytes)
{
    char *printable = text_printable(text, strlen(text));
    if (!printable)
        return NULL;
    size_t size = strlen(printable);
    const char *copy =
        set_add_within(strings, size < room_bytes ? SIZE_MAX : 0, printable, size, size + 1);
    free(printable);
    return copy;
}
