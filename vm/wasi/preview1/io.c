/* Reads, writes and sockets: the calls that move bytes, and that may have to wait. */
#include "vm/wasi/preview1/functions.h"
#include "vm/wasi/transfer.h"

#include <sys/param.h>

static bool may_wait(const struct wasi_descriptor *descriptor, short direction)
{
    return !(descriptor->flags & FDFLAG_NONBLOCK) ||
           (direction == POLLOUT && descriptor->writes_whole);
}

/* Takes a descriptor and a list of buffers. */
static struct transfer take_transfer(struct wasi_call *call, uint64_t rights)
{
    struct transfer transfer = {
        .offset = CURRENT_POSITION,
        .direction = rights & RIGHT_FD_READ ? POLLIN : POLLOUT,
    };
    transfer.descriptor = take_descriptor(call, rights);
    transfer.message.msg_iovlen = take_buffers(call, &transfer.message.msg_iov);
    /* Buffers may overlap, and so hold more than the guest's count can. */
    for (size_t i = 0; i < transfer.message.msg_iovlen; i++) {
        struct iovec *buffer = &transfer.message.msg_iov[i];
        buffer->iov_len = MIN(buffer->iov_len, INT32_MAX - transfer.left_bytes);
        transfer.left_bytes += buffer->iov_len;
    }
    return transfer;
}

static struct transfer take_socket_transfer(struct wasi_call *call, uint64_t rights)
{
    struct transfer transfer = take_transfer(call, rights);
    transfer.is_socket_call = true;
    if (transfer.descriptor && !S_ISSOCK(transfer.descriptor->mode))
        call_fail(call, ENOTSOCK);
    return transfer;
}

static int run(struct wasi_call *call, struct transfer *transfer, guest_u32 *moved)
{
    if (call->error)
        return call->error;
    transfer->waits = may_wait(transfer->descriptor, transfer->direction);
    size_t total;
    int error = transfer_run(call->wasi, call->store, transfer, &total);
    if (!error)
        *moved = (uint32_t)total;
    return error;
}

int wasi_fd_read(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_READ);
    return run(call, &transfer, take_pointer(call, sizeof(guest_u32)));
}

int wasi_fd_write(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_WRITE);
    return run(call, &transfer, take_pointer(call, sizeof(guest_u32)));
}

int wasi_fd_pread(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_READ | RIGHT_FD_SEEK);
    transfer.offset = take_offset(call);
    return run(call, &transfer, take_pointer(call, sizeof(guest_u32)));
}

int wasi_fd_pwrite(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_WRITE | RIGHT_FD_SEEK);
    transfer.offset = take_offset(call);
    return run(call, &transfer, take_pointer(call, sizeof(guest_u32)));
}

int wasi_sock_recv(struct wasi_call *call)
{
    struct transfer transfer = take_socket_transfer(call, RIGHT_FD_READ);
    uint32_t flags = take_flags(call, RECV_PEEK | RECV_WAITALL);
    guest_u32 *received = take_pointer(call, sizeof *received);
    guest_u16 *result_flags = take_pointer(call, sizeof *result_flags);
    transfer.socket_flags =
        (flags & RECV_PEEK ? MSG_PEEK : 0) | (flags & RECV_WAITALL ? MSG_WAITALL : 0);
    int error = run(call, &transfer, received);
    if (!error)
        *result_flags = transfer.message.msg_flags & MSG_TRUNC ? RECV_DATA_TRUNCATED : 0;
    return error;
}

int wasi_sock_send(struct wasi_call *call)
{
    struct transfer transfer = take_socket_transfer(call, RIGHT_FD_WRITE);
    take_flags(call, 0);
    return run(call, &transfer, take_pointer(call, sizeof(guest_u32)));
}

static int accept_connection(int listener)
{
    int host = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (host >= 0)
        send_without_delay(host);
    return host;
}

int wasi_sock_accept(struct wasi_call *call)
{
    call_reserve_descriptor(call);
    const struct wasi_descriptor *listener = take_descriptor(call, RIGHT_SOCK_ACCEPT);
    uint32_t flags = take_flags(call, FDFLAG_NONBLOCK);
    guest_u32 *result = take_pointer(call, sizeof *result);
    int error = call->error;
    while (!error) {
        struct wasi_descriptor connection = {
            .host = accept_connection(listener->host),
            .mode = S_IFSOCK,
            .flags = (uint16_t)flags,
            .rights = listener->inherited_rights,
        };
        if (connection.host >= 0)
            return call_put_descriptor(call, connection, result);
        error = transfer_recover(call->store, listener->host, POLLIN, may_wait(listener, POLLIN));
    }
    return error;
}

int wasi_sock_shutdown(struct wasi_call *call)
{
    const struct wasi_descriptor *connection = take_descriptor(call, RIGHT_SOCK_SHUTDOWN);
    uint32_t how = take_flags(call, SHUTDOWN_READ | SHUTDOWN_WRITE);
    if (call->error)
        return call->error;
    if (!how)
        return EINVAL;
    int host_how = how == SHUTDOWN_READ ? SHUT_RD : how == SHUTDOWN_WRITE ? SHUT_WR : SHUT_RDWR;
    return errno_of(shutdown(connection->host, host_how));
}
