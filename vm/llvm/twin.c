/* Makes two images and two texts of one. */
#include "vm/llvm/twin.h"

#include <stdlib.h>
#include <string.h>

#include "vm/llvm/emit/emit.h"

static bool begins_line(const char *text, const char *at)
{
    while (at > text && (at[-1] == ' ' || at[-1] == '\t'))
        at--;
    return at == text || at[-1] == '\n';
}

/* A counter that LLVM had put after some other comment would silently stay one. */
static bool uncomment_counters(char *text)
{
    bool is_found = false;
    for (char *at = text; (at = strstr(at, TWIN_COMMENT)); is_found = true) {
        if (!begins_line(text, at))
            return false;
        memset(at, ' ', strlen(TWIN_COMMENT));
    }
    return is_found;
}

static bool copy_tables(struct image *to, const struct image *from)
{
#define COPY(name)                                                                                 \
    if (!ARRAY_RESERVE(&to->name, from->name.count))                                               \
        return false;                                                                              \
    for (; to->name.count < from->name.count; to->name.count++)                                    \
        to->name.items[to->name.count] = from->name.items[to->name.count];
    IMAGE_TABLES(COPY)
    return true;
}

char *twin_split(struct image *image, bool counts, const char *text, size_t size)
{
    struct twin *twin = calloc(1, sizeof(*twin));
    char *plain = strndup(text, size), *counting = strndup(text, size);
    if (!twin || !plain || !counting || !uncomment_counters(counting) ||
        !copy_tables(&twin->image, image)) {
        twin_free(twin);
        free(plain);
        free(counting);
        return NULL;
    }
    image->twin = twin;
    twin->assembly = counts ? plain : counting;
    if (counts)
        return counting;
    twin->image.tree = image->tree;
    twin->image.regions = image->regions;
    image->tree = NULL;
    image->regions = NULL;
    return plain;
}
