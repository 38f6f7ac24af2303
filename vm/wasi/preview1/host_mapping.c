/* Translates error numbers, file types, times and clocks between Linux and WASI. */
#include "vm/wasi/preview1/host_mapping.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"

#include <errno.h>
#include <tapvm/wasi_errno.h>

/* Indexed by WASI's number. */
#define HOST_ERROR(name) name,
static const uint16_t host_errors[] = {0, TAPVM_WASI_ERRNOS(HOST_ERROR)};

uint16_t wasi_errno_of(int error)
{
    uint16_t unknown = 0;
    for (size_t i = 0; i < COUNT_OF(host_errors); i++) {
        if (host_errors[i] == error)
            return (uint16_t)i;
        if (host_errors[i] == EIO)
            unknown = (uint16_t)i;
    }
    return unknown;
}

uint8_t wasi_filetype_of(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFBLK:
        return FILETYPE_BLOCK_DEVICE;
    case S_IFCHR:
        return FILETYPE_CHARACTER_DEVICE;
    case S_IFDIR:
        return FILETYPE_DIRECTORY;
    case S_IFREG:
        return FILETYPE_REGULAR_FILE;
    case S_IFSOCK:
        return FILETYPE_SOCKET_STREAM;
    case S_IFLNK:
        return FILETYPE_SYMBOLIC_LINK;
    default:
        return FILETYPE_UNKNOWN; /* WASI has no type for a pipe */
    }
}

uint64_t wasi_timestamp_of(struct timespec time)
{
    if (time.tv_sec < 0)
        return 0;
    if ((uint64_t)time.tv_sec >= UINT64_MAX / NS_PER_S)
        return UINT64_MAX;
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

struct wasi_filestat wasi_filestat_of(const struct stat *status)
{
    return (struct wasi_filestat){
        .device = status->st_dev,
        .inode = status->st_ino,
        .filetype = wasi_filetype_of(status->st_mode),
        .links = status->st_nlink,
        .size = (uint64_t)status->st_size,
        .accessed_ns = wasi_timestamp_of(status->st_atim),
        .modified_ns = wasi_timestamp_of(status->st_mtim),
        .changed_ns = wasi_timestamp_of(status->st_ctim),
    };
}

int wasi_host_clock(uint32_t id, clockid_t *clock)
{
    static const clockid_t clocks[] = {
        [WASI_CLOCK_REALTIME] = CLOCK_REALTIME,
        [WASI_CLOCK_MONOTONIC] = CLOCK_MONOTONIC,
        [WASI_CLOCK_PROCESS_CPUTIME] = CLOCK_PROCESS_CPUTIME_ID,
        [WASI_CLOCK_THREAD_CPUTIME] = CLOCK_THREAD_CPUTIME_ID,
    };
    if (id >= COUNT_OF(clocks))
        return EINVAL;
    *clock = clocks[id];
    return 0;
}
