/* The paths at which a guest sees its directories. */
#include "vm/wasi/guest_path.h"

#include <stdlib.h>
#include <string.h>

char *guest_path_clean(const char *path)
{
    char *clean = malloc(strlen(path) + sizeof ".");
    if (!clean)
        return NULL;
    bool is_absolute = path[0] == '/';
    char *start = is_absolute ? stpcpy(clean, "/") : clean, *end = start;
    size_t removable = 0; /* the components at the end that a ".." takes back */
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        bool is_parent = size == 2 && path[0] == '.' && path[1] == '.';
        if (is_parent && removable > 0) {
            char *slash = memrchr(start, '/', (size_t)(end - start));
            end = slash ? slash : start;
            removable--;
        } else if (is_parent ? !is_absolute : size > 1 || path[0] != '.') {
            if (end > start)
                *end++ = '/';
            end = mempcpy(end, path, size);
            removable += !is_parent;
        }
    }
    if (end == clean)
        *end++ = '.';
    *end = '\0';
    return clean;
}

static const char *skip_root(const char *path)
{
    while (path[0] == '/' || (path[0] == '.' && (path[1] == '/' || !path[1])))
        path++;
    return path;
}

bool guest_path_is_found_as(const char *typed, const char *clean)
{
    typed = skip_root(typed);
    clean = skip_root(clean);
    size_t size = strlen(clean);
    return strncmp(typed, clean, size) == 0 && !strstr(typed + size, "..");
}
