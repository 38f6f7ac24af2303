/* Reads, writes and sockets: the calls that move bytes, and that may have to wait. */
#include "vm/wasi/functions.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

#define CURRENT_POSITION ((off_t)-1)

/* One read or write of the context's `buffers`. */
struct transfer {
    const struct wasi_descriptor *descriptor;
    struct msghdr message;
    off_t offset;
    int socket_flags;
};

static bool is_nonblocking(const struct wasi_descriptor *descriptor)
{
    return descriptor->flags & FDFLAG_NONBLOCK;
}

/*
 * Decides what follows a failed attempt: 0 to try again, or else the guest's error. The host's file
 * may be non-blocking although the guest's is not, and then this does the waiting.
 */
static int recover(struct wasi_call *call, const struct wasi_descriptor *descriptor, short events)
{
    int error = errno;
    if (error == EAGAIN && !is_nonblocking(descriptor))
        error = errno_of(poll(&(struct pollfd){descriptor->host, events, 0}, 1, -1));
    return call_should_retry(call, error) ? 0 : error;
}

/* The other way round: the guest must not block, and the host's pipe or terminal might. */
static bool would_block(const struct wasi_descriptor *descriptor, short events)
{
    if (!is_nonblocking(descriptor) || S_ISREG(descriptor->mode))
        return false;
    int ready = poll(&(struct pollfd){descriptor->host, events, 0}, 1, 0);
    if (ready == 0)
        errno = EAGAIN;
    return ready <= 0;
}

static int socket_flags(const struct transfer *transfer)
{
    return transfer->socket_flags | (is_nonblocking(transfer->descriptor) ? MSG_DONTWAIT : 0);
}

static bool uses_socket_calls(const struct transfer *transfer)
{
    return S_ISSOCK(transfer->descriptor->mode) && transfer->offset == CURRENT_POSITION;
}

static ssize_t try_read(struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    struct msghdr *message = &transfer->message;
    if (uses_socket_calls(transfer))
        return recvmsg(descriptor->host, message, socket_flags(transfer));
    if (would_block(descriptor, POLLIN))
        return -1;
    return preadv2(descriptor->host, message->msg_iov, (int)message->msg_iovlen, transfer->offset,
                   0);
}

static ssize_t write_file(const struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    bool appends = S_ISREG(descriptor->mode) && descriptor->flags & FDFLAG_APPEND;
    return pwritev2(descriptor->host, transfer->message.msg_iov, (int)transfer->message.msg_iovlen,
                    transfer->offset, appends ? RWF_APPEND : 0);
}

/* Cuts the buffers down to at most `limit` bytes, and returns how many they hold. */
static size_t limit_size(struct msghdr *message, size_t limit)
{
    size_t total = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        if (message->msg_iov[i].iov_len > limit - total)
            message->msg_iov[i].iov_len = limit - total;
        total += message->msg_iov[i].iov_len;
    }
    return total;
}

/*
 * Pipes have no MSG_NOSIGNAL, and the action for SIGPIPE is the embedder's to choose. So the signal
 * is held back for this thread, and taken if it came. It can come with a partial write too.
 */
static ssize_t write_pipe(struct transfer *transfer)
{
    /* Poll promises room for PIPE_BUF bytes and no more. */
    size_t size =
        limit_size(&transfer->message, is_nonblocking(transfer->descriptor) ? PIPE_BUF : SSIZE_MAX);
    sigset_t pipe_signal, previous;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &previous);
    ssize_t written = write_file(transfer);
    int error = errno;
    if (written != (ssize_t)size)
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    errno = error;
    return written;
}

static ssize_t try_write(struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    if (uses_socket_calls(transfer))
        return sendmsg(descriptor->host, &transfer->message, socket_flags(transfer) | MSG_NOSIGNAL);
    if (would_block(descriptor, POLLOUT))
        return -1;
    return S_ISFIFO(descriptor->mode) ? write_pipe(transfer) : write_file(transfer);
}

/* Takes a descriptor and a list of buffers. */
static struct transfer take_transfer(struct wasi_call *call, uint64_t rights)
{
    struct transfer transfer = {.offset = CURRENT_POSITION};
    transfer.descriptor = take_descriptor(call, rights);
    transfer.message.msg_iov = call->wasi->buffers;
    transfer.message.msg_iovlen = (size_t)take_buffers(call);
    return transfer;
}

static struct transfer take_socket_transfer(struct wasi_call *call, uint64_t rights)
{
    struct transfer transfer = take_transfer(call, rights);
    if (transfer.descriptor && !S_ISSOCK(transfer.descriptor->mode))
        call_fail(call, ENOTSOCK);
    return transfer;
}

/* `direction` is POLLIN or POLLOUT. Linux moves under 2 GiB at a time, so the count fits. */
static int run(struct wasi_call *call, struct transfer *transfer, short direction, guest_u32 *moved)
{
    int error = call->error;
    while (!error) {
        ssize_t count = direction == POLLIN ? try_read(transfer) : try_write(transfer);
        if (count >= 0) {
            *moved = (uint32_t)count;
            return 0;
        }
        error = recover(call, transfer->descriptor, direction);
    }
    /* Of the shared descriptors, only the standard ones can be written to. */
    if (error == EPIPE && transfer->descriptor->shared && call->wasi->on_broken_output)
        call->wasi->on_broken_output();
    return error;
}

int wasi_fd_read(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_READ);
    return run(call, &transfer, POLLIN, take_pointer(call, sizeof(guest_u32)));
}

int wasi_fd_write(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_WRITE);
    return run(call, &transfer, POLLOUT, take_pointer(call, sizeof(guest_u32)));
}

int wasi_fd_pread(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_READ | RIGHT_FD_SEEK);
    transfer.offset = take_offset(call);
    return run(call, &transfer, POLLIN, take_pointer(call, sizeof(guest_u32)));
}

int wasi_fd_pwrite(struct wasi_call *call)
{
    struct transfer transfer = take_transfer(call, RIGHT_FD_WRITE | RIGHT_FD_SEEK);
    transfer.offset = take_offset(call);
    return run(call, &transfer, POLLOUT, take_pointer(call, sizeof(guest_u32)));
}

int wasi_sock_recv(struct wasi_call *call)
{
    struct transfer transfer = take_socket_transfer(call, RIGHT_FD_READ);
    uint32_t flags = take_flags(call, RECV_PEEK | RECV_WAITALL);
    guest_u32 *received = take_pointer(call, sizeof *received);
    guest_u16 *result_flags = take_pointer(call, sizeof *result_flags);
    transfer.socket_flags =
        (flags & RECV_PEEK ? MSG_PEEK : 0) | (flags & RECV_WAITALL ? MSG_WAITALL : 0);
    int error = run(call, &transfer, POLLIN, received);
    if (!error)
        *result_flags = transfer.message.msg_flags & MSG_TRUNC ? RECV_DATA_TRUNCATED : 0;
    return error;
}

int wasi_sock_send(struct wasi_call *call)
{
    struct transfer transfer = take_socket_transfer(call, RIGHT_FD_WRITE);
    take_flags(call, 0);
    return run(call, &transfer, POLLOUT, take_pointer(call, sizeof(guest_u32)));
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
    /* This comes first because it may move the listener. */
    uint32_t number = 0;
    call_fail(call, descriptors_reserve(&call->wasi->descriptors, &number));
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
        if (connection.host >= 0) {
            descriptors_put(&call->wasi->descriptors, number, connection);
            *result = number;
            return 0;
        }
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
