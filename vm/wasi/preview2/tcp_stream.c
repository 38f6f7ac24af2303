/* The two streams of a TCP connection. */
#include "vm/wasi/preview2/tcp_stream.h"

#include <linux/sock_diag.h>
#include <poll.h>
#include <sys/param.h>

#define WRITE_ROOM_BYTES ((size_t)64 << 10)

struct tcp_stream {
    struct stream stream;
    struct tcp_socket *tcp; /* a reference */
};

static struct tcp_socket *tcp_of(const void *stream)
{
    return ((const struct tcp_stream *)stream)->tcp;
}

static void free_stream(struct pollable *pollable)
{
    pollable_release(&tcp_of(pollable)->socket.pollable);
    free(pollable);
}

static enum stream_status fail(struct stream *stream, int error)
{
    stream->error = (struct stream_error){
        .origin = STREAM_ERROR_SOCKET, .code = error, .text = strerrordesc_np(error)};
    return error == EPIPE ? STREAM_CLOSED : STREAM_FAILED;
}

static bool can_receive(struct pollable *pollable, struct wait_set *set)
{
    const struct tcp_socket *tcp = tcp_of(pollable);
    return ((struct stream *)pollable)->is_closed || tcp->is_receive_shut ||
           wait_for_descriptor(set, tcp->socket.host, POLLIN);
}

static enum stream_status receive(struct stream *stream, void *buffer, size_t size, size_t *count)
{
    const struct tcp_socket *tcp = tcp_of(stream);
    ssize_t received = tcp->is_receive_shut ? 0 : recv(tcp->socket.host, buffer, size, 0);
    *count = received > 0 ? (size_t)received : 0;
    if (received < 0)
        return errno == EAGAIN ? STREAM_OK : fail(stream, errno);
    return received ? STREAM_OK : STREAM_CLOSED;
}

/* Returns how many bytes are done with. After an error, that is all of them. */
static size_t send_some(struct tcp_socket *tcp, const void *bytes, size_t size)
{
    ssize_t sent = send(tcp->socket.host, bytes, size, MSG_NOSIGNAL);
    if (sent >= 0)
        return (size_t)sent;
    if (errno == EAGAIN)
        return 0;
    tcp->send_error = errno;
    return size;
}

/* Returns whether nothing is left. */
static bool send_unsent(struct tcp_socket *tcp)
{
    if (tcp->unsent.count == 0)
        return true;
    size_t sent = send_some(tcp, tcp->unsent.items, tcp->unsent.count);
    tcp->unsent.count -= sent;
    memmove(tcp->unsent.items, tcp->unsent.items + sent, tcp->unsent.count);
    if (tcp->unsent.count == 0 && tcp->is_send_shut)
        shutdown(tcp->socket.host, SHUT_WR);
    return tcp->unsent.count == 0;
}

void tcp_shut_send(struct tcp_socket *tcp)
{
    tcp->is_send_shut = true;
    if (tcp->unsent.count == 0)
        shutdown(tcp->socket.host, SHUT_WR);
}

/*
 * What the kernel is sure to take, short of memory pressure. wasi-libc never flushes, so a write
 * that had to wait here would be lost at the guest's exit. Linux counts its overhead against the
 * buffer and allows half for it, and it reports POLLOUT once a third is free.
 */
static size_t kernel_room(const struct tcp_socket *tcp)
{
    uint32_t memory[SK_MEMINFO_VARS];
    socklen_t size = sizeof memory;
    if (getsockopt(tcp->socket.host, SOL_SOCKET, SO_MEMINFO, memory, &size) != 0)
        return WRITE_ROOM_BYTES;
    size_t limit = memory[SK_MEMINFO_SNDBUF];
    size_t spare = limit - MIN(limit, memory[SK_MEMINFO_WMEM_QUEUED]);
    return spare < limit / 4 ? 0 : MIN(spare / 2, WRITE_ROOM_BYTES);
}

static bool can_send(struct pollable *pollable, struct wait_set *set)
{
    struct tcp_socket *tcp = tcp_of(pollable);
    if (tcp->unsent.count == 0 && (tcp->send_error || tcp->is_send_shut || kernel_room(tcp)))
        return true;
    return wait_for_descriptor(set, tcp->socket.host, POLLOUT) && send_unsent(tcp);
}

static enum stream_status send_status(struct stream *stream)
{
    const struct tcp_socket *tcp = tcp_of(stream);
    if (tcp->send_error)
        return fail(stream, tcp->send_error);
    return tcp->is_send_shut ? STREAM_CLOSED : STREAM_OK;
}

static enum stream_status check_write(struct stream *stream, size_t *room)
{
    *room = send_unsent(tcp_of(stream)) ? kernel_room(tcp_of(stream)) : 0;
    return send_status(stream);
}

static enum stream_status send_bytes(struct stream *stream, const void *bytes, size_t size)
{
    struct tcp_socket *tcp = tcp_of(stream);
    if (tcp->send_error || tcp->is_send_shut)
        return send_status(stream);
    size_t sent = send_unsent(tcp) ? send_some(tcp, bytes, size) : 0;
    if (sent == size)
        return send_status(stream);
    /* The guest may next wait only for the answer to these bytes. */
    if (!ARRAY_RESERVE(&tcp->unsent, tcp->unsent.count + size - sent) ||
        !pollable_run_in_background(tcp->socket.guest, &stream->pollable))
        return fail(stream, ENOMEM);
    memcpy(tcp->unsent.items + tcp->unsent.count, (const char *)bytes + sent, size - sent);
    tcp->unsent.count += size - sent;
    return STREAM_OK;
}

int tcp_streams_new(struct tcp_socket *tcp, struct wit_value streams[2])
{
    static const struct stream_class classes[] = {
        {.pollable = {.is_ready = can_receive, .free = free_stream}, .read = receive},
        {.pollable = {.is_ready = can_send, .free = free_stream},
         .check_write = check_write,
         .write = send_bytes},
    };
    struct tcp_stream *made[] = {malloc(sizeof **made), malloc(sizeof **made)};
    if (!made[0] || !made[1]) {
        free(made[0]);
        free(made[1]);
        return ENOMEM;
    }
    for (size_t i = 0; i < COUNT_OF(made); i++) {
        *made[i] = (struct tcp_stream){.stream = stream_of(&classes[i]), .tcp = tcp};
        pollable_retain(&tcp->socket.pollable);
        streams[i] = WIT_OBJECT(made[i]);
    }
    return 0;
}
