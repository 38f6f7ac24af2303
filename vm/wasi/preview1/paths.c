/* The functions that take a path. None hands one to the kernel except through the sandbox. */
#include "vm/wasi/preview1/functions.h"
#include "vm/wasi/sandbox.h"

#include <fcntl.h>

/* Takes a directory and a path. */
static void take_place(struct wasi_call *call, uint64_t rights, struct sandbox_path *path)
{
    const struct wasi_descriptor *directory = take_descriptor(call, rights);
    path->directory = directory ? directory->host : -1;
    path->follow = false;
    take_path(call, path->text);
}

/* Takes a directory, which it returns, lookup flags and a path. */
static const struct wasi_descriptor *take_lookup(struct wasi_call *call, uint64_t rights,
                                                 struct sandbox_path *path)
{
    const struct wasi_descriptor *directory = take_descriptor(call, rights);
    path->directory = directory ? directory->host : -1;
    path->follow = take_flags(call, LOOKUP_SYMLINK_FOLLOW);
    take_path(call, path->text);
    return directory;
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
    struct sandbox_path path;
    const struct wasi_descriptor *directory = take_lookup(call, RIGHT_PATH_OPEN, &path);
    uint32_t how = take_flags(call, OFLAGS_ALL);
    uint64_t rights = take_u64(call);
    uint64_t inherited_rights = take_u64(call);
    uint32_t flags = take_flags(call, FDFLAGS_ALL);
    guest_u32 *result = take_pointer(call, sizeof *result);
    int error = call->error ? call->error : check_open(directory, how, rights);
    if (error)
        return error;

    /* Go opens a directory without this right, then creates files in it with O_TRUNC. */
    if (rights & RIGHT_PATH_CREATE_FILE)
        rights |= RIGHT_PATH_FILESTAT_SET_SIZE;
    struct wasi_descriptor opened = {
        .flags = (uint16_t)flags,
        .rights = rights & directory->inherited_rights,
        .inherited_rights = inherited_rights & directory->inherited_rights,
    };
    error =
        sandbox_open_path(call->store, &path, host_open_flags(how, rights, flags), &opened.host);
    if (!error)
        error = descriptor_classify(&opened);
    return error ? error : call_put_descriptor(call, opened, result);
}

int wasi_path_filestat_get(struct wasi_call *call)
{
    struct sandbox_path path;
    take_lookup(call, RIGHT_PATH_FILESTAT_GET, &path);
    void *result = take_filestat(call);
    struct stat status;
    int error = call->error ? call->error : sandbox_stat(&path, &status);
    if (!error)
        call_put_filestat(call, &status, result);
    return error;
}

int wasi_path_filestat_set_times(struct wasi_call *call)
{
    struct sandbox_path path;
    take_lookup(call, RIGHT_PATH_FILESTAT_SET_TIMES, &path);
    struct timespec times[2];
    take_times(call, times);
    return call->error ? call->error : sandbox_set_times(&path, times);
}

int wasi_path_readlink(struct wasi_call *call)
{
    struct sandbox_path path;
    take_place(call, RIGHT_PATH_READLINK, &path);
    struct iovec buffer = take_buffer(call);
    guest_u32 *used = take_pointer(call, sizeof *used);
    int error =
        call->error ? call->error : sandbox_read_link(&path, buffer.iov_base, &buffer.iov_len);
    if (!error)
        *used = (uint32_t)buffer.iov_len;
    return error;
}

int wasi_path_create_directory(struct wasi_call *call)
{
    struct sandbox_path path;
    take_place(call, RIGHT_PATH_CREATE_DIRECTORY, &path);
    return call->error ? call->error : sandbox_make_directory(&path);
}

int wasi_path_remove_directory(struct wasi_call *call)
{
    struct sandbox_path path;
    take_place(call, RIGHT_PATH_REMOVE_DIRECTORY, &path);
    return call->error ? call->error : sandbox_remove(&path, AT_REMOVEDIR);
}

int wasi_path_unlink_file(struct wasi_call *call)
{
    struct sandbox_path path;
    take_place(call, RIGHT_PATH_UNLINK_FILE, &path);
    return call->error ? call->error : sandbox_remove(&path, 0);
}

int wasi_path_rename(struct wasi_call *call)
{
    struct sandbox_path source, target;
    take_place(call, RIGHT_PATH_RENAME_SOURCE, &source);
    take_place(call, RIGHT_PATH_RENAME_TARGET, &target);
    return call->error ? call->error : sandbox_rename(&source, &target);
}

int wasi_path_link(struct wasi_call *call)
{
    struct sandbox_path source, target;
    take_lookup(call, RIGHT_PATH_LINK_SOURCE, &source);
    take_place(call, RIGHT_PATH_LINK_TARGET, &target);
    return call->error ? call->error : sandbox_link(&source, &target);
}

int wasi_path_symlink(struct wasi_call *call)
{
    char contents[PATH_MAX];
    take_path(call, contents);
    struct sandbox_path path;
    take_place(call, RIGHT_PATH_SYMLINK, &path);
    return call->error ? call->error : sandbox_symlink(contents, &path);
}
