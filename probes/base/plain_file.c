/* Looks at a file through a handle first, so that nothing else is ever opened. */
#include "probes/base/plain_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "probes/base/error.h"

/* Opening a device can act, and so can reading one of the kernel's files, which are empty. */
static bool is_plain_file(int handle)
{
    struct stat status;
    struct statfs system;
    return fstat(handle, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
           fstatfs(handle, &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
           system.f_type != SYSFS_MAGIC;
}

tapvm_error *plain_file_open(int directory, const char *path, uint64_t resolve, int *descriptor)
{
    *descriptor = -1;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve | RESOLVE_NO_MAGICLINKS};
    int handle = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
    if (handle < 0)
        return error_from_errno("cannot open it");
    char link[48];
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", handle);
    tapvm_error *error = NULL;
    if (!is_plain_file(handle))
        error = tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "it is empty, or no regular file");
    else if ((*descriptor = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        error = error_from_errno("cannot open it");
    close(handle);
    return error;
}

tapvm_error *plain_file_read(int descriptor, size_t most_bytes, char **text, size_t *size)
{
    *text = NULL;
    struct stat status;
    if (fstat(descriptor, &status) != 0 || (uint64_t)status.st_size > most_bytes)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "it has over %zu bytes", most_bytes);
    char *bytes = calloc((size_t)status.st_size + 1, 1);
    ssize_t count = bytes ? pread(descriptor, bytes, (size_t)status.st_size, 0) : -1;
    if (count < 0) {
        tapvm_error *error = error_from_errno("cannot read it");
        free(bytes);
        return error;
    }
    *text = bytes;
    *size = (size_t)count;
    return NULL;
}
