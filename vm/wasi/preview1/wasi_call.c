/* Checks the arguments of a call from a guest. Every guest address becomes a pointer here. */
#include "vm/wasi/preview1/wasi_call.h"

#include "probes/base/clock.h"
#include "vm/wasi/sandbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void call_end(struct wasi_call *call)
{
    for (uint32_t i = 0; i < call->descriptor_count; i++)
        descriptor_release(call->descriptors[i]);
    if (call->reserved_number)
        descriptors_cancel(&call->wasi->descriptors, call->reserved_number);
    free(call->many_buffers);
}

void call_reserve_descriptor(struct wasi_call *call)
{
    call_fail(call, descriptors_reserve(&call->wasi->descriptors, &call->reserved_number));
}

int call_put_descriptor(struct wasi_call *call, struct wasi_descriptor opened, guest_u32 *number)
{
    int error = descriptors_put(&call->wasi->descriptors, call->reserved_number, opened);
    if (!error)
        *number = call->reserved_number;
    call->reserved_number = 0;
    return error;
}

void call_fail(struct wasi_call *call, int error)
{
    if (!call->error)
        call->error = error;
}

void *call_memory(struct wasi_call *call, uint32_t address, uint64_t size)
{
    if (call->memory && size <= call->memory_size && address <= call->memory_size - size)
        return call->memory + address;
    call_fail(call, EFAULT);
    return NULL;
}

/* Programs know POSIX's errors and not WASI's rights, so POSIX's answer comes first. */
static int error_for_missing(const struct wasi_descriptor *descriptor, uint64_t missing)
{
    if (missing & RIGHTS_ONLY_OF_DIRECTORY && !S_ISDIR(descriptor->mode))
        return ENOTDIR;
    if (missing & RIGHTS_ONLY_OF_SOCKETS && !S_ISSOCK(descriptor->mode))
        return ENOTSOCK;
    if (missing & ~(uint64_t)RIGHTS_OF_DIRECTORY && S_ISDIR(descriptor->mode))
        return EISDIR;
    if (missing & (RIGHT_FD_READ | RIGHT_FD_WRITE))
        return EBADF;
    if (missing & (RIGHT_FD_SEEK | RIGHT_FD_TELL) && !S_ISREG(descriptor->mode))
        return ESPIPE;
    return ENOTCAPABLE;
}

struct wasi_descriptor *call_descriptor(struct wasi_call *call, uint32_t number, uint64_t rights)
{
    struct wasi_descriptor *descriptor = descriptors_get(&call->wasi->descriptors, number);
    call->descriptors[call->descriptor_count++] = descriptor;
    if (descriptor && descriptor->rights & RIGHT_FD_SEEK)
        rights &= ~(uint64_t)RIGHT_FD_TELL; /* which that one implies */
    if (descriptor && !(rights & ~descriptor->rights))
        return descriptor;
    call_fail(call,
              descriptor ? error_for_missing(descriptor, rights & ~descriptor->rights) : EBADF);
    return NULL;
}

uint32_t take_flags(struct wasi_call *call, uint32_t known)
{
    uint32_t flags = take_u32(call);
    if (flags & ~known)
        call_fail(call, EINVAL);
    return flags;
}

off_t take_offset(struct wasi_call *call)
{
    uint64_t offset = take_u64(call);
    if (offset > INT64_MAX)
        call_fail(call, EINVAL);
    return (off_t)offset;
}

struct iovec take_buffer(struct wasi_call *call)
{
    uint32_t address = take_u32(call);
    uint32_t size = take_u32(call);
    return (struct iovec){call_memory(call, address, size), size};
}

void take_path(struct wasi_call *call, char path[PATH_MAX])
{
    struct iovec text = take_buffer(call);
    path[0] = '\0';
    if (text.iov_base)
        call_fail(call, sandbox_copy_path(path, text.iov_base, text.iov_len));
}

size_t take_buffers(struct wasi_call *call, struct iovec **buffers)
{
    uint32_t address = take_u32(call);
    uint32_t count = take_u32(call);
    if (count > IOV_MAX) {
        call_fail(call, EINVAL);
        return 0;
    }
    const volatile struct wasi_iovec *list = call_memory(call, address, count * sizeof *list);
    if (!list)
        return 0;
    if (count > FEW_BUFFERS)
        call->many_buffers = malloc(count * sizeof(struct iovec));
    *buffers = count > FEW_BUFFERS ? call->many_buffers : call->few_buffers;
    if (!*buffers) {
        call_fail(call, ENOMEM);
        return 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t size = list[i].size;
        (*buffers)[i] = (struct iovec){call_memory(call, list[i].address, size), size};
    }
    return count;
}

void take_times(struct wasi_call *call, struct timespec times[2])
{
    times[0] = timespec_from_ns(take_u64(call));
    times[1] = timespec_from_ns(take_u64(call));
    uint32_t flags = take_flags(call, TIME_FLAGS_ALL);
    for (int i = 0; i < 2; i++, flags >>= TIME_FLAG_BITS) {
        if (flags & TIME_SET && flags & TIME_NOW)
            call_fail(call, EINVAL);
        if (!(flags & TIME_SET))
            times[i].tv_nsec = flags & TIME_NOW ? UTIME_NOW : UTIME_OMIT;
    }
}

void *take_filestat(struct wasi_call *call)
{
    return take_pointer(call, call->is_preview0 ? sizeof(struct preview0_filestat)
                                                : sizeof(struct wasi_filestat));
}

void call_put_filestat(const struct wasi_call *call, const struct stat *host, void *result)
{
    struct wasi_filestat status = wasi_filestat_of(host);
    if (!call->is_preview0) {
        *(struct wasi_filestat *)result = status;
        return;
    }
    *(struct preview0_filestat *)result = (struct preview0_filestat){
        .device = status.device,
        .inode = status.inode,
        .filetype = status.filetype,
        .links = (uint32_t)status.links, /* which is all that Linux keeps */
        .size = status.size,
        .accessed_ns = status.accessed_ns,
        .modified_ns = status.modified_ns,
        .changed_ns = status.changed_ns,
    };
}
