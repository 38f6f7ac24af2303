/* The types of wasi:filesystem, and their translation to and from Linux's. */
#include "vm/wasi/preview2/filesystem_values.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/hash.h"

#include <errno.h>

/* clang-format off */
#define FILE_ERRORS(X)                                                                             \
    X("access", EACCES) X("would-block", EAGAIN) X("already", EALREADY) X("bad-descriptor", EBADF) \
    X("busy", EBUSY) X("deadlock", EDEADLK) X("quota", EDQUOT) X("exist", EEXIST)                  \
    X("file-too-large", EFBIG) X("illegal-byte-sequence", EILSEQ) X("in-progress", EINPROGRESS)    \
    X("interrupted", EINTR) X("invalid", EINVAL) X("io", EIO) X("is-directory", EISDIR)            \
    X("loop", ELOOP) X("too-many-links", EMLINK) X("message-size", EMSGSIZE)                       \
    X("name-too-long", ENAMETOOLONG) X("no-device", ENODEV) X("no-entry", ENOENT)                  \
    X("no-lock", ENOLCK) X("insufficient-memory", ENOMEM) X("insufficient-space", ENOSPC)          \
    X("not-directory", ENOTDIR) X("not-empty", ENOTEMPTY) X("not-recoverable", ENOTRECOVERABLE)    \
    X("unsupported", ENOTSUP) X("no-tty", ENOTTY) X("no-such-device", ENXIO)                       \
    X("overflow", EOVERFLOW) X("not-permitted", EPERM) X("pipe", EPIPE) X("read-only", EROFS)      \
    X("invalid-seek", ESPIPE) X("text-file-busy", ETXTBSY) X("cross-device", EXDEV)
#define ERROR_NAME(name, number) name ","
#define ERROR_NUMBER(name, number) number,

const char filesystem_types[] =
    "enum error-code {" FILE_ERRORS(ERROR_NAME) "}"
    "enum descriptor-type { unknown, block-device, character-device, directory, fifo,"
    "    symbolic-link, regular-file, socket }"
    "flags descriptor-flags { read, write, file-integrity-sync, data-integrity-sync,"
    "    requested-write-sync, mutate-directory }"
    "flags path-flags { symlink-follow }"
    "flags open-flags { create, directory, exclusive, truncate }"
    "record descriptor-stat { %type: descriptor-type, link-count: u64, size: u64,"
    "    data-access-timestamp: option<datetime>, data-modification-timestamp: option<datetime>,"
    "    status-change-timestamp: option<datetime> }"
    "variant new-timestamp { no-change, now, timestamp(datetime) }"
    "record directory-entry { %type: descriptor-type, name: string }"
    "enum advice { normal, sequential, random, will-need, dont-need, no-reuse }"
    "record metadata-hash-value { lower: u64, upper: u64 }";
/* clang-format on */

struct wit_value file_error_code(int error)
{
    static const int numbers[] = {FILE_ERRORS(ERROR_NUMBER)};
    /* There is no code for too many open files. */
    if (error == EMFILE || error == ENFILE)
        error = ENOMEM;
    size_t unknown = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (numbers[i] == error)
            return WIT_ENUM(i);
        if (numbers[i] == EIO)
            unknown = i;
    }
    return WIT_ENUM(unknown);
}

struct wit_value file_type_of(mode_t mode)
{
    static const mode_t types[] = {0,       S_IFBLK, S_IFCHR, S_IFDIR,
                                   S_IFIFO, S_IFLNK, S_IFREG, S_IFSOCK};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i] == (mode & S_IFMT))
            return WIT_ENUM(i);
    return WIT_ENUM(0);
}

int file_times_from(const struct wit_value *timestamps, struct timespec times[2])
{
    enum {
        NO_CHANGE,
        NOW,
        TIMESTAMP
    };
    for (int i = 0; i < 2; i++) {
        times[i] = (struct timespec){.tv_nsec = timestamps[i].tag == NOW ? UTIME_NOW : UTIME_OMIT};
        if (timestamps[i].tag != TIMESTAMP)
            continue;
        const struct wit_value *datetime = timestamps[i].payload->items;
        if (datetime[0].number > INT64_MAX)
            return EOVERFLOW;
        if (datetime[1].number >= NS_PER_S)
            return EINVAL;
        times[i] = (struct timespec){.tv_sec = (time_t)datetime[0].number,
                                     .tv_nsec = (long)datetime[1].number};
    }
    return 0;
}

tapvm_error *file_return(struct component_call *call, int error, struct wit_value value)
{
    return call_return(call, error ? WIT_ERR(file_error_code(error)) : WIT_OK(value));
}

tapvm_error *file_return_nothing(struct component_call *call, int error)
{
    return call_return(call, error ? WIT_ERR(file_error_code(error)) : WIT_OK_EMPTY);
}

/* A `datetime` cannot lie before 1970. */
#define TIMESTAMP_OF(time)                                                                         \
    ((time).tv_sec < 0                                                                             \
         ? WIT_NONE                                                                                \
         : WIT_SOME(WIT_RECORD(WIT_NUMBER((time).tv_sec), WIT_NUMBER((time).tv_nsec))))

tapvm_error *file_return_stat(struct component_call *call, int error, const struct stat *status)
{
    if (error)
        return file_return_nothing(call, error);
    return file_return(call, 0,
                       WIT_RECORD(file_type_of(status->st_mode), WIT_NUMBER(status->st_nlink),
                                  WIT_NUMBER(status->st_size), TIMESTAMP_OF(status->st_atim),
                                  TIMESTAMP_OF(status->st_mtim), TIMESTAMP_OF(status->st_ctim)));
}

/* Guests take the lower half for the inode's number, so a write must not change it. */
tapvm_error *file_return_hash(struct component_call *call, int error, const struct stat *status)
{
    if (error)
        return file_return_nothing(call, error);
    const uint64_t identity[] = {status->st_dev, status->st_ino};
    uint64_t lower = checksum_bytes_wide(identity, sizeof identity);
    return file_return(call, 0, WIT_RECORD(WIT_NUMBER(lower), WIT_NUMBER(status->st_ino)));
}
