/*
 * A finished draft is renamed over the file, which neither a reader nor a kill can catch halfway.
 * Where that would change more than the contents, as with links, ACLs, another's file or a bind
 * mount, or where more is to follow, the file is written in place.
 */
#include "probes/report/destination.h"

#include "probes/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define OPEN_FLAGS (O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY)
#define SIBLING_SIZE (PATH_MAX + NAME_MAX)

int destination_open(struct destination *destination, const char *path)
{
    *destination = (struct destination){.path = path, .fd = -1};
    struct stat status;
    if (destination_create(destination) || fstat(destination->fd, &status) < 0)
        return errno;
    destination->is_pending = S_ISREG(status.st_mode);
    /* Only making a file shows that it can be made. It goes again until there is a use for it. */
    return destination->is_new ? destination_close(destination) : 0;
}

static bool is_only_name_of(const char *path, int fd, struct stat *status)
{
    struct stat named;
    return fstat(fd, status) == 0 && status->st_nlink == 1 && lstat(path, &named) == 0 &&
           named.st_dev == status->st_dev && named.st_ino == status->st_ino;
}

int destination_close(struct destination *destination)
{
    int fd = destination->fd;
    struct stat status;
    if (destination->is_new && destination->is_pending &&
        is_only_name_of(destination->path, fd, &status) && status.st_size == 0)
        unlink(destination->path);
    destination->fd = -1;
    return fd < 0 || close(fd) == 0 ? 0 : errno;
}

int destination_create(struct destination *destination)
{
    if (destination->fd >= 0)
        return 0;
    destination->fd = open(destination->path, OPEN_FLAGS | O_EXCL, DEFFILEMODE);
    destination->is_new = destination->fd >= 0;
    if (destination->fd < 0 && errno == EEXIST)
        destination->fd = open(destination->path, OPEN_FLAGS, DEFFILEMODE);
    return destination->fd < 0 ? errno : 0;
}

static int write_range(int fd, const char *bytes, size_t start, size_t end)
{
    while (start < end) {
        ssize_t written = pwrite(fd, bytes + start, end - start, (off_t)start);
        if (written >= 0)
            start += (size_t)written;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

int destination_overwrite(struct destination *destination, const char *bytes, size_t size)
{
    int failure = destination_create(destination);
    if (failure)
        return failure;
    int fd = destination->fd;
    struct stat old;
    if (fstat(fd, &old) < 0)
        return errno;
    /* The part that needs new room goes first, because it can be taken back. */
    size_t overlap = MIN(size, (size_t)old.st_size);
    failure = write_range(fd, bytes, overlap, size);
    if (failure)
        return ftruncate(fd, old.st_size) == 0 ? failure : errno;
    destination->is_pending = false;
    failure = write_range(fd, bytes, 0, overlap);
    if (!failure && (ftruncate(fd, (off_t)size) < 0 || lseek(fd, (off_t)size, SEEK_SET) < 0))
        return errno;
    return failure;
}

/* The path of `name` in the destination's directory. */
static const char *sibling(const struct destination *destination, const char *name,
                           char path[static SIBLING_SIZE])
{
    const char *slash = strrchr(destination->path, '/');
    int directory_size = slash ? (int)(slash + 1 - destination->path) : 0;
    snprintf(path, SIBLING_SIZE, "%.*s%s", directory_size, destination->path, name);
    return path;
}

int destination_open_draft(const struct destination *destination, int *draft)
{
    char directory[SIBLING_SIZE];
    struct stat status;
    *draft = -1;
    if (destination->fd < 0 || is_only_name_of(destination->path, destination->fd, &status))
        *draft =
            open(sibling(destination, ".", directory), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE);
    /* The directory may be read-only, or on a file system such as NFS that has no O_TMPFILE. */
    if (*draft < 0)
        *draft = memfd_create("report", MFD_CLOEXEC);
    return *draft < 0 ? errno : 0;
}

static bool link_draft(int draft, const char *path)
{
    char source[sizeof "/proc/self/fd/2147483647" + 1];
    snprintf(source, sizeof source, "/proc/self/fd/%d", draft);
    return linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* False if the draft cannot be made to differ from the file in nothing but its contents. */
static bool copy_attributes(const struct destination *destination, int draft)
{
    struct stat old;
    return is_only_name_of(destination->path, destination->fd, &old) &&
           flistxattr(destination->fd, NULL, 0) <= 0 && flistxattr(draft, NULL, 0) <= 0 &&
           fchown(draft, old.st_uid, old.st_gid) == 0 && fchmod(draft, old.st_mode & ALLPERMS) == 0;
}

/* Linux cannot link over a file, so the draft has a name of its own between two system calls. */
static bool rename_draft(const struct destination *destination, int draft)
{
    char name[NAME_MAX], path[SIBLING_SIZE];
    snprintf(name, sizeof name, ".tapvm-%d-%" PRIx64, gettid(), now_ns());
    if (!link_draft(draft, sibling(destination, name, path)))
        return false;
    if (rename(path, destination->path) == 0)
        return true;
    unlink(path);
    return false;
}

static int copy_draft(struct destination *destination, int draft)
{
    struct stat status;
    if (fstat(draft, &status) < 0)
        return errno;
    size_t size = (size_t)status.st_size;
    if (size == 0)
        return destination_overwrite(destination, "", 0);
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, draft, 0);
    if (bytes == MAP_FAILED)
        return errno;
    int failure = destination_overwrite(destination, bytes, size);
    munmap(bytes, size);
    return failure;
}

int destination_adopt(struct destination *destination, int draft, bool is_final)
{
    bool has_moved = false;
    if (is_final && destination->fd < 0) {
        has_moved = link_draft(draft, destination->path);
    } else if (is_final && copy_attributes(destination, draft)) {
        /* Some file systems find only now that the disk is full. */
        if (fdatasync(draft) < 0)
            return errno;
        has_moved = rename_draft(destination, draft);
    }
    if (!has_moved)
        return copy_draft(destination, draft);
    destination->is_pending = false;
    return 0;
}
