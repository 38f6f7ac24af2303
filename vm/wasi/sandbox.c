/* Resolves a guest's paths beneath a directory, with openat2. */
#include "vm/wasi/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives up on a ".." with EAGAIN if anything on the host was renamed meanwhile. */
#define MAX_ATTEMPTS 1000

int sandbox_open(int directory, const char *path, int flags, int *opened)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .mode = flags & O_CREAT ? 0666 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS,
    };
    int attempts = 0;
    do {
        *opened = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
    } while (*opened < 0 && errno == EAGAIN && ++attempts < MAX_ATTEMPTS);
    if (*opened >= 0)
        return 0;
    return errno == EXDEV ? EPERM : errno;
}

/* For a path that can only name a directory: resolves all of it. */
static int find_directory_itself(int directory, const char *path, struct sandbox_entry *entry)
{
    entry->name = ".";
    return sandbox_open(directory, path, O_PATH | O_DIRECTORY, &entry->parent);
}

int sandbox_find_entry(int directory, const char *path, struct sandbox_entry *entry)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    if (end == 0 || (end - start == 2 && memcmp(path + start, "..", 2) == 0))
        return find_directory_itself(directory, path, entry);

    char parent[PATH_MAX];
    if (start >= sizeof parent)
        return ENAMETOOLONG;
    memcpy(parent, path, start);
    parent[start] = '\0';
    entry->name = path + start;
    return sandbox_open(directory, start ? parent : ".", O_PATH | O_DIRECTORY, &entry->parent);
}

int sandbox_find_bare_entry(int directory, const char *path, struct sandbox_entry *entry)
{
    if (*path && path[strlen(path) - 1] == '/')
        return find_directory_itself(directory, path, entry);
    return sandbox_find_entry(directory, path, entry);
}

void sandbox_release(struct sandbox_entry *entry)
{
    if (entry->parent >= 0)
        close(entry->parent);
}
