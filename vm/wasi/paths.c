/* The functions that take a path. None hands one to the kernel except through the sandbox. */
#include "vm/wasi/functions.h"
#include "vm/wasi/sandbox.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A path as the guest gives it. */
struct place {
    const struct wasi_descriptor *directory;
    bool follow; /* a link in the last component */
    char path[PATH_MAX];
};

/* Takes a directory and a path. */
static void take_place(struct wasi_call *call, uint64_t rights, struct place *place)
{
    place->directory = take_descriptor(call, rights);
    place->follow = false;
    take_path(call, place->path);
}

/* Takes a directory, lookup flags and a path. */
static void take_lookup(struct wasi_call *call, uint64_t rights, struct place *place)
{
    place->directory = take_descriptor(call, rights);
    place->follow = take_flags(call, LOOKUP_SYMLINK_FOLLOW);
    take_path(call, place->path);
}

/* This and the next two do nothing once the call has failed. Returns a descriptor, or -1. */
static int open_place(struct wasi_call *call, const struct place *place, int flags)
{
    int host = -1;
    if (call->error)
        return host;
    if (!place->follow)
        flags |= O_NOFOLLOW;
    /* Opening a FIFO waits for its other end. */
    do {
        call->error = sandbox_open(place->directory->host, place->path, flags, &host);
    } while (call_should_retry(call, call->error));
    return host;
}

static struct sandbox_entry find_entry(struct wasi_call *call, const struct place *place)
{
    struct sandbox_entry entry = SANDBOX_NO_ENTRY;
    if (!call->error)
        call->error = sandbox_find_entry(place->directory->host, place->path, &entry);
    return entry;
}

static struct sandbox_entry find_bare_entry(struct wasi_call *call, const struct place *place)
{
    struct sandbox_entry entry = SANDBOX_NO_ENTRY;
    if (!call->error)
        call->error = sandbox_find_bare_entry(place->directory->host, place->path, &entry);
    return entry;
}

static int host_open_flags(uint32_t how, uint64_t rights, uint32_t flags)
{
    int access = O_RDONLY;
    if (rights & RIGHT_FD_WRITE)
        access = rights & RIGHT_FD_READ ? O_RDWR : O_WRONLY;
    return access | O_NOCTTY | (how & OFLAG_CREAT ? O_CREAT : 0) |
           (how & OFLAG_DIRECTORY ? O_DIRECTORY : 0) | (how & OFLAG_EXCL ? O_EXCL : 0) |
           (how & OFLAG_TRUNC ? O_TRUNC : 0) | (flags & FDFLAG_APPEND ? O_APPEND : 0) |
           (flags & FDFLAG_DSYNC ? O_DSYNC : 0) | (flags & FDFLAG_NONBLOCK ? O_NONBLOCK : 0) |
           (flags & (FDFLAG_RSYNC | FDFLAG_SYNC) ? O_SYNC : 0);
}

static int check_open(const struct wasi_descriptor *directory, uint32_t how, uint64_t rights)
{
    uint64_t needed = (how & OFLAG_CREAT ? RIGHT_PATH_CREATE_FILE : 0) |
                      (how & OFLAG_TRUNC ? RIGHT_PATH_FILESTAT_SET_SIZE : 0);
    if (needed & ~directory->rights ||
        rights & (RIGHT_FD_READ | RIGHT_FD_WRITE) & ~directory->inherited_rights)
        return ENOTCAPABLE;
    /* Before Linux 6.4 this made a regular file. */
    return how & OFLAG_CREAT && how & OFLAG_DIRECTORY ? EINVAL : 0;
}

int wasi_path_open(struct wasi_call *call)
{
    call_reserve_descriptor(call);
    struct place place;
    take_lookup(call, RIGHT_PATH_OPEN, &place);
    uint32_t how = take_flags(call, OFLAGS_ALL);
    uint64_t rights = take_u64(call);
    uint64_t inherited_rights = take_u64(call);
    uint32_t flags = take_flags(call, FDFLAGS_ALL);
    guest_u32 *result = take_pointer(call, sizeof *result);
    if (call->error)
        return call->error;
    call_fail(call, check_open(place.directory, how, rights));

    /* Go opens a directory without this right, then creates files in it with O_TRUNC. */
    if (rights & RIGHT_PATH_CREATE_FILE)
        rights |= RIGHT_PATH_FILESTAT_SET_SIZE;
    struct wasi_descriptor opened = {
        .host = open_place(call, &place, host_open_flags(how, rights, flags)),
        .flags = (uint16_t)flags,
        .rights = rights & place.directory->inherited_rights,
        .inherited_rights = inherited_rights & place.directory->inherited_rights,
    };
    int error = call->error ? call->error : descriptor_classify(&opened);
    return error ? error : call_put_descriptor(call, opened, result);
}

int wasi_path_filestat_get(struct wasi_call *call)
{
    struct place place;
    take_lookup(call, RIGHT_PATH_FILESTAT_GET, &place);
    void *result = take_filestat(call);
    int file = open_place(call, &place, O_PATH);
    if (call->error)
        return call->error;
    int error = call_put_filestat(call, file, result);
    close(file);
    return error;
}

int wasi_path_filestat_set_times(struct wasi_call *call)
{
    struct place place;
    take_lookup(call, RIGHT_PATH_FILESTAT_SET_TIMES, &place);
    struct timespec times[2];
    take_times(call, times);
    int file = open_place(call, &place, O_PATH);
    if (call->error)
        return call->error;
    int error = errno_of(utimensat(file, "", times, AT_EMPTY_PATH));
    close(file);
    return error;
}

int wasi_path_readlink(struct wasi_call *call)
{
    struct place place;
    take_place(call, RIGHT_PATH_READLINK, &place);
    struct iovec buffer = take_buffer(call);
    guest_u32 *used = take_pointer(call, sizeof *used);
    int link = open_place(call, &place, O_PATH);
    if (call->error)
        return call->error;
    ssize_t size = readlinkat(link, "", buffer.iov_base,
                              buffer.iov_len < PATH_MAX ? buffer.iov_len : PATH_MAX);
    int error = errno_of(size);
    close(link);
    if (!error)
        *used = (uint32_t)size;
    /* With an empty path, ENOENT is how the kernel says that this is not a link. */
    return error == ENOENT ? EINVAL : error;
}

int wasi_path_create_directory(struct wasi_call *call)
{
    struct place place;
    take_place(call, RIGHT_PATH_CREATE_DIRECTORY, &place);
    struct sandbox_entry entry = find_entry(call, &place);
    if (!call->error)
        call->error = errno_of(mkdirat(entry.parent, entry.name, 0777));
    sandbox_release(&entry);
    return call->error;
}

static int remove_entry(struct wasi_call *call, uint64_t right, int flags)
{
    struct place place;
    take_place(call, right, &place);
    struct sandbox_entry entry = find_entry(call, &place);
    if (!call->error)
        call->error = errno_of(unlinkat(entry.parent, entry.name, flags));
    sandbox_release(&entry);
    return call->error;
}

int wasi_path_remove_directory(struct wasi_call *call)
{
    return remove_entry(call, RIGHT_PATH_REMOVE_DIRECTORY, AT_REMOVEDIR);
}

int wasi_path_unlink_file(struct wasi_call *call)
{
    return remove_entry(call, RIGHT_PATH_UNLINK_FILE, 0);
}

int wasi_path_rename(struct wasi_call *call)
{
    struct place source, target;
    take_place(call, RIGHT_PATH_RENAME_SOURCE, &source);
    take_place(call, RIGHT_PATH_RENAME_TARGET, &target);
    struct sandbox_entry from = find_entry(call, &source);
    struct sandbox_entry to = find_entry(call, &target);
    if (!call->error)
        call->error = errno_of(renameat(from.parent, from.name, to.parent, to.name));
    sandbox_release(&from);
    sandbox_release(&to);
    return call->error;
}

int wasi_path_link(struct wasi_call *call)
{
    struct place source, target;
    take_lookup(call, RIGHT_PATH_LINK_SOURCE, &source);
    take_place(call, RIGHT_PATH_LINK_TARGET, &target);
    /* linkat would follow it anywhere, and its confined form needs a privilege. */
    if (source.follow)
        call_fail(call, EINVAL);
    struct sandbox_entry from = find_bare_entry(call, &source);
    struct sandbox_entry to = find_bare_entry(call, &target);
    if (!call->error)
        call->error = errno_of(linkat(from.parent, from.name, to.parent, to.name, 0));
    sandbox_release(&from);
    sandbox_release(&to);
    return call->error;
}

int wasi_path_symlink(struct wasi_call *call)
{
    char contents[PATH_MAX];
    take_path(call, contents);
    struct place place;
    take_place(call, RIGHT_PATH_SYMLINK, &place);
    /* The guest could never follow it, and to the host it would mean another file. */
    if (contents[0] == '/')
        call_fail(call, EPERM);
    struct sandbox_entry entry = find_bare_entry(call, &place);
    if (!call->error)
        call->error = errno_of(symlinkat(contents, entry.parent, entry.name));
    sandbox_release(&entry);
    return call->error;
}
