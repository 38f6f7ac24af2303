/* Identifies files from the attributes that the kernel has cached. */
#include "probes/command/file_identity.h"

#include "probes/base/clock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

static bool identify(int fd, const char *path, int flags, struct file_identity *identity)
{
    struct statx status;
    *identity = (struct file_identity){0};
    if (statx(fd, path, flags | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) != 0)
        return false;
    *identity = (struct file_identity){
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .modified_ns = (uint64_t)status.stx_mtime.tv_sec * NS_PER_S + status.stx_mtime.tv_nsec,
        .is_regular = S_ISREG(status.stx_mode),
        .is_deleted = status.stx_nlink == 0};
    return true;
}

bool identify_path(const char *path, struct file_identity *identity)
{
    return identify(AT_FDCWD, path, 0, identity);
}

bool identify_descriptor(int fd, struct file_identity *identity)
{
    return identify(fd, "", AT_EMPTY_PATH, identity);
}
