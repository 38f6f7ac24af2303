/* The functions on an open descriptor, apart from reading and writing. */
#include "vm/wasi/preview1/functions.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int wasi_fd_close(struct wasi_call *call)
{
    return descriptors_close(&call->wasi->descriptors, take_u32(call));
}

int wasi_fd_renumber(struct wasi_call *call)
{
    uint32_t from = take_u32(call);
    return descriptors_move(&call->wasi->descriptors, from, take_u32(call));
}

static const char *take_preopened_name(struct wasi_call *call)
{
    const struct wasi_descriptor *descriptor = take_descriptor(call, 0);
    if (!descriptor || !descriptor->preopened_as) {
        call_fail(call, EBADF);
        return "";
    }
    /* The libc of preview 0 finds relative paths only beneath ".". */
    return call->is_preview0 ? descriptor->preopened_as : wasi_preopened_name(descriptor);
}

int wasi_fd_prestat_get(struct wasi_call *call)
{
    const char *name = take_preopened_name(call);
    struct wasi_prestat *result = take_pointer(call, sizeof *result);
    if (!call->error)
        *result = (struct wasi_prestat){.name_size = (uint32_t)strlen(name)};
    return call->error;
}

int wasi_fd_prestat_dir_name(struct wasi_call *call)
{
    const char *name = take_preopened_name(call);
    struct iovec buffer = take_buffer(call);
    size_t size = strlen(name);
    if (size > buffer.iov_len)
        call_fail(call, ENAMETOOLONG);
    if (!call->error)
        memcpy(buffer.iov_base, name, size);
    return call->error;
}

int wasi_fd_fdstat_get(struct wasi_call *call)
{
    const struct wasi_descriptor *descriptor = take_descriptor(call, 0);
    struct wasi_fdstat *result = take_pointer(call, sizeof *result);
    if (call->error)
        return call->error;
    *result = (struct wasi_fdstat){
        .filetype = wasi_filetype_of(descriptor->mode),
        .flags = descriptor->flags,
        .rights = descriptor->rights,
        .inherited_rights = descriptor->inherited_rights,
    };
    return 0;
}

int wasi_fd_fdstat_set_flags(struct wasi_call *call)
{
    struct wasi_descriptor *descriptor = take_descriptor(call, RIGHT_FD_FDSTAT_SET_FLAGS);
    uint32_t flags = take_flags(call, FDFLAGS_ALL);
    return call->error ? call->error : descriptor_set_flags(descriptor, flags);
}

int wasi_fd_fdstat_set_rights(struct wasi_call *call)
{
    struct wasi_descriptor *descriptor = take_descriptor(call, 0);
    uint64_t rights = take_u64(call);
    uint64_t inherited_rights = take_u64(call);
    if (call->error)
        return call->error;
    if (rights & ~descriptor->rights || inherited_rights & ~descriptor->inherited_rights)
        return ENOTCAPABLE;
    /* Not assigned, which could undo what another thread has just dropped. */
    descriptor->rights &= rights;
    descriptor->inherited_rights &= inherited_rights;
    return 0;
}

int wasi_fd_filestat_get(struct wasi_call *call)
{
    const struct wasi_descriptor *file = take_descriptor(call, RIGHT_FD_FILESTAT_GET);
    void *result = take_filestat(call);
    struct stat status;
    int error = call->error ? call->error : errno_of(fstat(file->host, &status));
    if (!error)
        call_put_filestat(call, &status, result);
    return error;
}

int wasi_fd_filestat_set_size(struct wasi_call *call)
{
    const struct wasi_descriptor *file = take_descriptor(call, RIGHT_FD_FILESTAT_SET_SIZE);
    off_t size = take_offset(call);
    return call->error ? call->error : errno_of(ftruncate(file->host, size));
}

int wasi_fd_filestat_set_times(struct wasi_call *call)
{
    const struct wasi_descriptor *file = take_descriptor(call, RIGHT_FD_FILESTAT_SET_TIMES);
    struct timespec times[2];
    take_times(call, times);
    return call->error ? call->error : errno_of(futimens(file->host, times));
}

int wasi_fd_advise(struct wasi_call *call)
{
    const struct wasi_descriptor *file = take_descriptor(call, RIGHT_FD_ADVISE);
    off_t offset = take_offset(call);
    off_t size = take_offset(call);
    uint32_t advice = take_u32(call);
    return call->error ? call->error : advise_on_file(file->host, offset, size, advice);
}

int wasi_fd_allocate(struct wasi_call *call)
{
    const struct wasi_descriptor *file = take_descriptor(call, RIGHT_FD_ALLOCATE);
    off_t offset = take_offset(call);
    off_t size = take_offset(call);
    if (call->error)
        return call->error;
    int error;
    do {
        error = posix_fallocate(file->host, offset, size);
    } while (should_retry(call->store, error));
    return error;
}

int wasi_fd_sync(struct wasi_call *call)
{
    const struct wasi_descriptor *file = take_descriptor(call, RIGHT_FD_SYNC);
    return call->error ? call->error : errno_of(fsync(file->host));
}

int wasi_fd_datasync(struct wasi_call *call)
{
    const struct wasi_descriptor *file = take_descriptor(call, RIGHT_FD_DATASYNC);
    return call->error ? call->error : errno_of(fdatasync(file->host));
}

static int seek(struct wasi_call *call, uint32_t number, off_t offset, uint32_t whence)
{
    _Static_assert(SEEK_SET == 0 && SEEK_CUR == 1 && SEEK_END == 2, "WASI's values");
    bool only_tells = offset == 0 && whence == SEEK_CUR;
    const struct wasi_descriptor *file =
        call_descriptor(call, number, only_tells ? RIGHT_FD_TELL : RIGHT_FD_SEEK);
    guest_u64 *result = take_pointer(call, sizeof *result);
    if (call->error)
        return call->error;
    if (whence > SEEK_END)
        return EINVAL;
    off_t position = lseek(file->host, offset, (int)whence);
    if (position < 0)
        return errno;
    *result = (uint64_t)position;
    return 0;
}

int wasi_fd_seek(struct wasi_call *call)
{
    uint32_t number = take_u32(call);
    off_t offset = (off_t)take_u64(call);
    uint32_t whence = take_u32(call);
    static const uint32_t from_preview0[] = {[PREVIEW0_WHENCE_CUR] = SEEK_CUR,
                                             [PREVIEW0_WHENCE_END] = SEEK_END,
                                             [PREVIEW0_WHENCE_SET] = SEEK_SET};
    if (call->is_preview0 && whence < COUNT_OF(from_preview0))
        whence = from_preview0[whence];
    return seek(call, number, offset, whence);
}

int wasi_fd_tell(struct wasi_call *call)
{
    return seek(call, take_u32(call), 0, SEEK_CUR);
}

/* One call of fd_readdir. */
struct listing {
    struct wasi_descriptor *directory;
    struct iovec buffer;
    size_t used;
    uint64_t cookie; /* the number of entries before the next one */
};

/* An entry that does not fit is cut short: a full buffer tells the guest that there is more. */
static void listing_write(struct listing *listing, const void *bytes, size_t size)
{
    size_t room = listing->buffer.iov_len - listing->used;
    if (size > room)
        size = room;
    memcpy((char *)listing->buffer.iov_base + listing->used, bytes, size);
    listing->used += size;
}

static int listing_add(struct listing *listing, const struct dirent64 *entry)
{
    struct wasi_descriptor *directory = listing->directory;
    if (listing->cookie < directory->entry_offsets.count)
        directory->entry_offsets.items[listing->cookie] = entry->d_off;
    else if (!ARRAY_PUSH(&directory->entry_offsets, entry->d_off))
        return ENOMEM;
    struct wasi_dirent header = {
        .next_cookie = ++listing->cookie,
        .inode = entry->d_ino,
        .name_size = (uint32_t)strlen(entry->d_name),
        .filetype = wasi_filetype_of(DTTOIF(entry->d_type)),
    };
    listing_write(listing, &header, sizeof header);
    listing_write(listing, entry->d_name, header.name_size);
    return 0;
}

static int listing_seek(const struct listing *listing)
{
    const struct wasi_descriptor *directory = listing->directory;
    if (listing->cookie > directory->entry_offsets.count)
        return EINVAL;
    off_t start = listing->cookie ? directory->entry_offsets.items[listing->cookie - 1] : 0;
    return errno_of(lseek(directory->host, start, SEEK_SET));
}

static int listing_fill(struct listing *listing)
{
    _Alignas(struct dirent64) char batch[4096];
    ssize_t size = 0, at = 0;
    while (listing->used < listing->buffer.iov_len) {
        if (at == size) {
            at = 0;
            size = getdents64(listing->directory->host, batch, sizeof batch);
            if (size <= 0)
                return errno_of(size);
        }
        const struct dirent64 *entry = (const struct dirent64 *)(batch + at);
        at += entry->d_reclen;
        int error = listing_add(listing, entry);
        if (error)
            return error;
    }
    return 0;
}

int wasi_fd_readdir(struct wasi_call *call)
{
    struct wasi_descriptor *directory = take_descriptor(call, RIGHT_FD_READDIR);
    struct iovec buffer = take_buffer(call);
    uint64_t cookie = take_u64(call);
    guest_u32 *used = take_pointer(call, sizeof *used);
    if (call->error)
        return call->error;
    struct listing listing = {.directory = directory, .buffer = buffer, .cookie = cookie};
    pthread_mutex_lock(&directory->lock);
    int error = listing_seek(&listing);
    if (!error) {
        error = listing_fill(&listing);
        *used = (uint32_t)listing.used;
    }
    pthread_mutex_unlock(&directory->lock);
    return error;
}
