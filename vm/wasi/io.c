/*
 * Reads, writes and sockets: the calls that move bytes, and that may have to wait.
 *
 * A file that the guest opened has the guest's O_NONBLOCK, so the kernel decides. A shared one
 * keeps the host's flag, whichever way that is set. A guest that blocks then waits in poll, and one
 * that does not uses MSG_DONTWAIT, or the descriptor's `reopened`, or else polls before each step.
 */
#include "vm/wasi/functions.h"
#include "vm/wasi/signals.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#define CURRENT_POSITION ((off_t)-1)
/* Poll promises a pipe room for PIPE_BUF bytes. A terminal's smallest buffer has this many. */
#define TERMINAL_ROOM 256

/* One read or write of a list of buffers. */
struct transfer {
    const struct wasi_descriptor *descriptor;
    struct msghdr message; /* what is still to be moved */
    size_t left_bytes;
    off_t offset;
    short direction; /* POLLIN or POLLOUT */
    bool is_socket_call;
    int socket_flags;
};

static bool may_wait(const struct wasi_descriptor *descriptor, short direction)
{
    return !(descriptor->flags & FDFLAG_NONBLOCK) ||
           (direction == POLLOUT && descriptor->writes_whole);
}

/* Decides what follows a failed attempt: 0 to try again, or else the guest's error. */
static int recover(struct wasi_call *call, const struct wasi_descriptor *descriptor,
                   short direction)
{
    int error = errno;
    if (error == EAGAIN && may_wait(descriptor, direction))
        error = errno_of(poll(&(struct pollfd){descriptor->host, direction, 0}, 1, -1));
    return call_should_retry(call, error) ? 0 : error;
}

static bool is_stream(const struct transfer *transfer)
{
    mode_t mode = transfer->descriptor->mode;
    return !S_ISREG(mode) && !S_ISBLK(mode) && transfer->offset == CURRENT_POSITION;
}

/* Whether the guest must not block, and nothing but poll can keep the host's file from it. */
static bool polls_first(const struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    return descriptor->shared && !descriptor->reopened && !S_ISSOCK(descriptor->mode) &&
           is_stream(transfer) && transfer->left_bytes > 0 &&
           !may_wait(descriptor, transfer->direction);
}

static ssize_t move_file(const struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    const struct iovec *buffers = transfer->message.msg_iov;
    int count = (int)transfer->message.msg_iovlen;
    int host = descriptor->reopened && !may_wait(descriptor, transfer->direction)
                   ? descriptor->reopened
                   : descriptor->host;
    if (transfer->direction == POLLIN)
        return preadv2(host, buffers, count, transfer->offset, 0);
    bool appends = S_ISREG(descriptor->mode) && descriptor->flags & FDFLAG_APPEND;
    return pwritev2(host, buffers, count, transfer->offset, appends ? RWF_APPEND : 0);
}

/* Writes the first `size` bytes, of more than that. */
static ssize_t write_part(struct transfer part, size_t size)
{
    struct iovec *last = part.message.msg_iov;
    for (; last->iov_len < size; last++)
        size -= last->iov_len;
    size_t whole_size = last->iov_len;
    last->iov_len = size;
    part.message.msg_iovlen = (size_t)(last - part.message.msg_iov) + 1;
    ssize_t written = move_file(&part);
    last->iov_len = whole_size;
    return written;
}

static ssize_t write_file(const struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    size_t room = S_ISFIFO(descriptor->mode) ? PIPE_BUF
                  : descriptor->is_terminal  ? TERMINAL_ROOM
                                             : SIZE_MAX;
    return transfer->left_bytes > room && polls_first(transfer) ? write_part(*transfer, room)
                                                                : move_file(transfer);
}

/* Pipes have no MSG_NOSIGNAL. SIGPIPE can come with a partial write too. */
static ssize_t write_pipe(const struct transfer *transfer)
{
    sigset_t previous = signal_hold(SIGPIPE);
    ssize_t written = write_file(transfer);
    signal_release(SIGPIPE, written != (ssize_t)transfer->left_bytes, &previous);
    return written;
}

static ssize_t move_socket(struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    int flags =
        transfer->socket_flags | (may_wait(descriptor, transfer->direction) ? 0 : MSG_DONTWAIT);
    if (transfer->direction == POLLOUT)
        return sendmsg(descriptor->host, &transfer->message, flags | MSG_NOSIGNAL);
    /* A recv of nothing waits for data, but a read of nothing does not. */
    if (transfer->left_bytes == 0 && !transfer->is_socket_call)
        return 0;
    return recvmsg(descriptor->host, &transfer->message, flags);
}

static ssize_t attempt(struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    if (S_ISSOCK(descriptor->mode) && is_stream(transfer))
        return move_socket(transfer);
    if (polls_first(transfer)) {
        int ready = poll(&(struct pollfd){descriptor->host, transfer->direction, 0}, 1, 0);
        if (ready == 0)
            errno = EAGAIN;
        if (ready <= 0)
            return -1;
    }
    if (transfer->direction == POLLIN)
        return move_file(transfer);
    return S_ISFIFO(descriptor->mode) ? write_pipe(transfer) : write_file(transfer);
}

static bool is_byte_stream(int socket)
{
    int type;
    socklen_t size = sizeof type;
    return getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

/* Whether a short count is the host's doing: one of its signals, or its flag on a shared file. */
static bool should_continue(const struct transfer *transfer)
{
    bool waits = may_wait(transfer->descriptor, transfer->direction);
    if (transfer->direction == POLLOUT)
        return is_stream(transfer) && (waits || polls_first(transfer));
    return waits && transfer->socket_flags == MSG_WAITALL &&
           is_byte_stream(transfer->descriptor->host);
}

/* Drops the first `size` bytes, of more than that. */
static void advance(struct transfer *transfer, size_t size)
{
    struct msghdr *message = &transfer->message;
    transfer->left_bytes -= size;
    for (; message->msg_iov->iov_len <= size; message->msg_iov++, message->msg_iovlen--)
        size -= message->msg_iov->iov_len;
    message->msg_iov->iov_base = (char *)message->msg_iov->iov_base + size;
    message->msg_iov->iov_len -= size;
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

/* As on Linux, an error that follows some progress is left for the next call to find. */
static int run(struct wasi_call *call, struct transfer *transfer, guest_u32 *moved)
{
    size_t total = 0;
    int error = call->error;
    while (!error) {
        ssize_t count = attempt(transfer);
        if (count < 0) {
            error = recover(call, transfer->descriptor, transfer->direction);
            continue;
        }
        total += (size_t)count;
        if (count == 0 || (size_t)count == transfer->left_bytes || !should_continue(transfer) ||
            tapvm_store_is_interrupted(call->store))
            break;
        advance(transfer, (size_t)count);
    }
    /* Of the shared descriptors, only the standard ones can be written to. */
    if (error == EPIPE && transfer->descriptor->shared && call->wasi->on_broken_output)
        call->wasi->on_broken_output();
    if (error && total == 0)
        return error;
    *moved = (uint32_t)total;
    return 0;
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

/*
 * WASI has no setsockopt, so a guest cannot ask for TCP_NODELAY as servers do. Without it, an
 * answer written in two parts waits 40 ms for the client's delayed ACK. Other protocols refuse it.
 */
static int accept_connection(int listener)
{
    int host = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (host >= 0)
        setsockopt(host, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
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
        error = recover(call, listener, POLLIN);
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
