/* Reads the memory limits of the process's cgroup and of those above it. */
#include "vm/tiering/headroom.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/array.h"

static const struct hierarchy {
    const char *controller; /* as in /proc/self/cgroup */
    const char *mount, *limit, *usage;
    const char *caches[2]; /* in memory.stat; the kernel can take these back */
} hierarchies[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

/* The number after `key` at the start of a line. 0 if there is none, as for "max". */
static uint64_t read_number(const char *folder, const char *name, const char *key)
{
    char line[PATH_MAX + NAME_MAX];
    (void)snprintf(line, sizeof(line), "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    uint64_t number = 0;
    while (!number && fgets(line, sizeof(line), file))
        if (strncmp(line, key, strlen(key)) == 0)
            number = strtoull(line + strlen(key), NULL, 10);
    (void)fclose(file);
    return number;
}

static bool cgroup_has_room(const struct hierarchy *hierarchy, const char *folder, uint64_t bytes)
{
    uint64_t room = read_number(folder, hierarchy->limit, "");
    if (!room)
        return true;
    for (size_t i = 0; i < COUNT_OF(hierarchy->caches); i++)
        room += read_number(folder, "memory.stat", hierarchy->caches[i]);
    return read_number(folder, hierarchy->usage, "") + bytes <= room;
}

/* In a container the path may not exist, and the mount itself is the container's cgroup. */
static bool hierarchy_has_room(const struct hierarchy *hierarchy, const char *path, uint64_t bytes)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof(folder), "%s%.*s", hierarchy->mount, (int)strcspn(path, "\n"),
                   path);
    while (cgroup_has_room(hierarchy, folder, bytes)) {
        if (strlen(folder) == strlen(hierarchy->mount))
            return true;
        *strrchr(folder, '/') = '\0';
    }
    return false;
}

bool headroom_allows(uint64_t bytes)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return true;
    bool has_room = true;
    for (char line[PATH_MAX]; has_room && fgets(line, sizeof(line), file);) {
        const char *rest = line + strspn(line, "0123456789");
        for (size_t i = 0; has_room && i < COUNT_OF(hierarchies); i++) {
            size_t length = strlen(hierarchies[i].controller);
            if (strncmp(rest, hierarchies[i].controller, length) == 0 && rest[length] == '/')
                has_room = hierarchy_has_room(&hierarchies[i], rest + length, 2 * bytes);
        }
    }
    (void)fclose(file);
    return has_room;
}
