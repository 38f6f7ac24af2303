/* Resolves a guest's paths beneath a directory, with openat2. */
#include "vm/wasi/sandbox.h"

#include "vm/wasi/system_calls.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives up on a ".." with EAGAIN if anything on the host was renamed meanwhile. */
#define MAX_ATTEMPTS 1000

/* A name in a directory, for the system calls that cannot confine a whole path. */
struct entry {
    int parent;       /* owned; -1 until resolved */
    const char *name; /* one component, never "..", perhaps with trailing slashes */
};

#define NO_ENTRY ((struct entry){.parent = -1})

int sandbox_copy_path(char text[PATH_MAX], const void *bytes, size_t size)
{
    text[0] = '\0';
    if (size >= PATH_MAX)
        return ENAMETOOLONG;
    if (size)
        memcpy(text, bytes, size);
    text[size] = '\0';
    return strlen(text) == size ? 0 : EINVAL;
}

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

static int open_once(const struct sandbox_path *path, int flags, int *opened)
{
    return sandbox_open(path->directory, path->text, flags | (path->follow ? 0 : O_NOFOLLOW),
                        opened);
}

int sandbox_open_path(const tapvm_store *store, const struct sandbox_path *path, int flags,
                      int *opened)
{
    int error;
    do {
        error = open_once(path, flags, opened);
    } while (should_retry(store, error));
    return error;
}

int sandbox_stat(const struct sandbox_path *path, struct stat *status)
{
    int file, error = open_once(path, O_PATH, &file);
    if (error)
        return error;
    error = errno_of(fstat(file, status));
    close(file);
    return error;
}

int sandbox_set_times(const struct sandbox_path *path, const struct timespec times[2])
{
    int file, error = open_once(path, O_PATH, &file);
    if (error)
        return error;
    error = errno_of(utimensat(file, "", times, AT_EMPTY_PATH));
    close(file);
    return error;
}

int sandbox_read_link(const struct sandbox_path *path, char *contents, size_t *size)
{
    int link, error = open_once(path, O_PATH, &link);
    if (error)
        return error;
    ssize_t length = readlinkat(link, "", contents, MIN(*size, PATH_MAX));
    error = errno_of(length);
    close(link);
    if (!error)
        *size = (size_t)length;
    /* With an empty path, ENOENT is how the kernel says that this is not a link. */
    return error == ENOENT ? EINVAL : error;
}

/* For a path that can only name a directory: resolves all of it. */
static int find_directory_itself(const struct sandbox_path *path, struct entry *entry)
{
    entry->name = ".";
    return sandbox_open(path->directory, path->text, O_PATH | O_DIRECTORY, &entry->parent);
}

/*
 * The name points into `path`. It is safe only with calls that make or remove the name itself
 * (mkdirat, unlinkat, renameat). Those that look it up would follow a link before a trailing slash,
 * whatever their flags say.
 */
static int find_entry(const struct sandbox_path *path, struct entry *entry)
{
    const char *text = path->text;
    size_t end = strlen(text);
    while (end > 0 && text[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && text[start - 1] != '/')
        start--;
    if (end == 0 || (end - start == 2 && memcmp(text + start, "..", 2) == 0))
        return find_directory_itself(path, entry);

    char parent[PATH_MAX];
    memcpy(parent, text, start);
    parent[start] = '\0';
    entry->name = text + start;
    return sandbox_open(path->directory, start ? parent : ".", O_PATH | O_DIRECTORY,
                        &entry->parent);
}

/* The same, but safe to look up: a path with a trailing slash is resolved whole, and named ".". */
static int find_bare_entry(const struct sandbox_path *path, struct entry *entry)
{
    if (*path->text && path->text[strlen(path->text) - 1] == '/')
        return find_directory_itself(path, entry);
    return find_entry(path, entry);
}

static void release(struct entry *entry)
{
    if (entry->parent >= 0)
        close(entry->parent);
}

int sandbox_make_directory(const struct sandbox_path *path)
{
    struct entry entry = NO_ENTRY;
    int error = find_entry(path, &entry);
    if (!error)
        error = errno_of(mkdirat(entry.parent, entry.name, 0777));
    release(&entry);
    return error;
}

int sandbox_remove(const struct sandbox_path *path, int flags)
{
    struct entry entry = NO_ENTRY;
    int error = find_entry(path, &entry);
    if (!error)
        error = errno_of(unlinkat(entry.parent, entry.name, flags));
    release(&entry);
    return error;
}

int sandbox_rename(const struct sandbox_path *source, const struct sandbox_path *target)
{
    struct entry from = NO_ENTRY, to = NO_ENTRY;
    int error = find_entry(source, &from);
    if (!error)
        error = find_entry(target, &to);
    if (!error)
        error = errno_of(renameat(from.parent, from.name, to.parent, to.name));
    release(&from);
    release(&to);
    return error;
}

int sandbox_link(const struct sandbox_path *source, const struct sandbox_path *target)
{
    /* linkat would follow it anywhere, and its confined form needs a privilege. */
    if (source->follow)
        return EINVAL;
    struct entry from = NO_ENTRY, to = NO_ENTRY;
    int error = find_bare_entry(source, &from);
    if (!error)
        error = find_bare_entry(target, &to);
    if (!error)
        error = errno_of(linkat(from.parent, from.name, to.parent, to.name, 0));
    release(&from);
    release(&to);
    return error;
}

int sandbox_symlink(const char *contents, const struct sandbox_path *path)
{
    /* The guest could never follow it, and to the host it would mean another file. */
    if (contents[0] == '/')
        return EPERM;
    struct entry entry = NO_ENTRY;
    int error = find_bare_entry(path, &entry);
    if (!error)
        error = errno_of(symlinkat(contents, entry.parent, entry.name));
    release(&entry);
    return error;
}
