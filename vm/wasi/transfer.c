/*
 * Moves bytes between a guest and a descriptor.
 *
 * A file that the guest opened has the guest's O_NONBLOCK, so the kernel decides. A shared one
 * keeps the host's flag, whichever way that is set. A guest that blocks then waits in poll, and one
 * that does not uses MSG_DONTWAIT, or the descriptor's `reopened`, or else polls before each step.
 */
#include "vm/wasi/transfer.h"

#include "vm/wasi/signals.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* Poll promises a pipe room for PIPE_BUF bytes. A terminal's smallest buffer has this many. */
#define TERMINAL_ROOM 256

int transfer_recover(const tapvm_store *store, int host, short direction, bool waits)
{
    int error = errno;
    if (error == EAGAIN && waits)
        error = errno_of(poll(&(struct pollfd){host, direction, 0}, 1, -1));
    return should_retry(store, error) ? 0 : error;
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
    bool host_may_block =
        descriptor->shared ? !descriptor->reopened : !(descriptor->flags & FDFLAG_NONBLOCK);
    return host_may_block && !S_ISSOCK(descriptor->mode) && is_stream(transfer) &&
           transfer->left_bytes > 0 && !transfer->waits;
}

static ssize_t move_file(const struct transfer *transfer)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    const struct iovec *buffers = transfer->message.msg_iov;
    int count = (int)transfer->message.msg_iovlen;
    int host = descriptor->reopened && !transfer->waits ? descriptor->reopened : descriptor->host;
    if (transfer->direction == POLLIN)
        return preadv2(host, buffers, count, transfer->offset, 0);
    bool appends =
        S_ISREG(descriptor->mode) && (transfer->appends || descriptor->flags & FDFLAG_APPEND);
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
    int flags = transfer->socket_flags | (transfer->waits ? 0 : MSG_DONTWAIT);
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
    if (transfer->direction == POLLOUT)
        return is_stream(transfer) && (transfer->waits || polls_first(transfer));
    return transfer->waits && transfer->socket_flags == MSG_WAITALL &&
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

int transfer_run(const tapvm_wasi *wasi, const tapvm_store *store, struct transfer *transfer,
                 size_t *moved)
{
    const struct wasi_descriptor *descriptor = transfer->descriptor;
    int error = 0;
    *moved = 0;
    while (!error) {
        ssize_t count = attempt(transfer);
        if (count < 0) {
            error = transfer_recover(store, descriptor->host, transfer->direction, transfer->waits);
            continue;
        }
        *moved += (size_t)count;
        if (count == 0 || (size_t)count == transfer->left_bytes || !should_continue(transfer) ||
            tapvm_store_is_interrupted(store))
            break;
        advance(transfer, (size_t)count);
    }
    /* Of the shared descriptors, only the standard ones can be written to. */
    if (error == EPIPE && descriptor->shared && wasi->on_broken_output)
        wasi->on_broken_output();
    return *moved ? 0 : error;
}
