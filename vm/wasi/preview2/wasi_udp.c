/*
 * wasi:sockets/udp. A socket on a free port exchanges datagrams only with allowed peers. One at a
 * listener's address hears anyone, and may answer those that it has heard.
 */
#include "vm/wasi/preview2/network_access.h"
#include "vm/wasi/preview2/wasi_socket.h"
#include "vm/wasi/system_calls.h"

#include <inttypes.h>
#include <sys/param.h>

/* In one call. */
#define MOST_DATAGRAMS 16
#define MOST_DATAGRAM_BYTES 65536
#define MOST_CLIENTS 1024

struct udp_socket {
    struct wasi_socket socket;
    enum {
        UDP_UNBOUND,
        UDP_BINDING,
        UDP_BOUND
    } state;
    bool is_server;
    bool has_peer;
    struct address peer;
    uint64_t generation;           /* of its streams, of which only the newest pair works */
    ARRAY(struct address) clients; /* the last that a server has heard, as a ring */
    size_t oldest_client;
};

struct datagram_stream {
    struct pollable pollable;
    struct udp_socket *udp; /* a reference */
    uint64_t generation;
    short direction;
};

static bool is_always_ready(struct pollable *pollable, struct wait_set *set)
{
    (void)pollable, (void)set;
    return true;
}

static void free_socket(struct pollable *pollable)
{
    struct udp_socket *udp = (struct udp_socket *)pollable;
    socket_close(&udp->socket);
    free(udp->clients.items);
    free(udp);
}

static tapvm_error *create(struct component_call *call, const struct wit_value *in)
{
    static const struct pollable_class class = {.is_ready = is_always_ready, .free = free_socket};
    struct udp_socket *udp = calloc(1, sizeof *udp);
    int error = udp ? socket_open(&udp->socket, &class, call->context, in[0], SOCK_DGRAM) : ENOMEM;
    if (!error)
        return socket_return(call, 0, WIT_OBJECT(udp));
    free(udp);
    return socket_return_nothing(call, error);
}

const struct host_interface wasi_udp_create_socket_interface = {
    .name = "wasi:sockets/udp-create-socket@0.2",
    .methods = HOST_METHODS({"create-udp-socket", "ip-address-family" GIVES("udp-socket"), create}),
};

static int bind_to(struct udp_socket *udp, struct address local)
{
    const struct wasi_guest *guest = udp->socket.guest;
    udp->is_server = !access_allows_source(guest, &local);
    if (udp->is_server) {
        struct address actual;
        struct wasi_descriptor *listener = access_find_listener(guest, &local, false, &actual);
        if (!listener)
            return access_refuse(guest, &local, true);
        descriptor_release(listener);
        local = actual;
    }
    return errno_of(bind(udp->socket.host, &local.any, sizeof local));
}

static tapvm_error *start_bind(struct component_call *call, const struct wit_value *in)
{
    struct udp_socket *udp = in[0].object;
    if (udp->state != UDP_UNBOUND)
        return socket_return_nothing(call, udp->state == UDP_BINDING ? EALREADY : EINVALID_STATE);
    struct address local;
    int error = socket_take_local(&udp->socket, in[2], &local);
    if (!error)
        error = bind_to(udp, local);
    if (!error)
        udp->state = UDP_BINDING;
    return socket_return_nothing(call, error);
}

static tapvm_error *finish_bind(struct component_call *call, const struct wit_value *in)
{
    struct udp_socket *udp = in[0].object;
    if (udp->state != UDP_BINDING)
        return socket_return_nothing(call, ENOT_IN_PROGRESS);
    udp->state = UDP_BOUND;
    return socket_return_nothing(call, 0);
}

static bool are_same(const struct address *left, const struct address *right)
{
    return address_port(left) == address_port(right) && address_has_same_host(left, right);
}

static bool is_client(const struct udp_socket *udp, const struct address *peer)
{
    for (size_t i = 0; i < udp->clients.count; i++)
        if (are_same(&udp->clients.items[i], peer))
            return true;
    return false;
}

/* Returns whether the guest may hear it. */
static bool admit(struct udp_socket *udp, const struct address *sender)
{
    /* What came before the socket had a peer is still queued. */
    if (udp->has_peer)
        return are_same(&udp->peer, sender);
    if (!udp->is_server)
        return access_allows_peer(udp->socket.guest, sender);
    if (is_client(udp, sender))
        return true;
    if (udp->clients.count < MOST_CLIENTS)
        return ARRAY_PUSH(&udp->clients, *sender);
    udp->clients.items[udp->oldest_client++ % MOST_CLIENTS] = *sender;
    return true;
}

static int check_peer(const struct udp_socket *udp, const struct address *peer)
{
    const struct wasi_guest *guest = udp->socket.guest;
    return is_client(udp, peer) || access_allows_peer(guest, peer)
               ? 0
               : access_refuse(guest, peer, false);
}

/* Linux gives up a port that it chose when a socket loses its peer, so that is bound again. */
static int forget_peer(struct udp_socket *udp)
{
    int host = udp->socket.host;
    struct address before = {0}, after = {0};
    getsockname(host, &before.any, &(socklen_t){sizeof before});
    if (connect(host, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) != 0)
        return errno;
    udp->has_peer = false;
    getsockname(host, &after.any, &(socklen_t){sizeof after});
    if (address_port(&after) != ANY_PORT)
        return 0;
    after.v4.sin_port = before.v4.sin_port; /* both families have it there */
    return errno_of(bind(host, &after.any, sizeof after));
}

/* `wanted` is an option. */
static int choose_peer(struct udp_socket *udp, struct wit_value wanted)
{
    struct address peer;
    int error = wanted.tag ? socket_take_peer(&udp->socket, *wanted.payload, &peer) : 0;
    if (!error && wanted.tag)
        error = check_peer(udp, &peer);
    if (!error && udp->has_peer)
        error = forget_peer(udp);
    if (error || !wanted.tag)
        return error;
    if (connect(udp->socket.host, &peer.any, sizeof peer) != 0)
        return errno;
    udp->has_peer = true;
    udp->peer = peer;
    return 0;
}

static bool is_stale(const struct datagram_stream *stream)
{
    return stream->generation != stream->udp->generation;
}

static bool stream_is_ready(struct pollable *pollable, struct wait_set *set)
{
    const struct datagram_stream *stream = (struct datagram_stream *)pollable;
    return is_stale(stream) ||
           wait_for_descriptor(set, stream->udp->socket.host, stream->direction);
}

static void free_stream(struct pollable *pollable)
{
    pollable_release(&((struct datagram_stream *)pollable)->udp->socket.pollable);
    free(pollable);
}

static tapvm_error *open_streams(struct component_call *call, const struct wit_value *in)
{
    static const struct pollable_class class = {.is_ready = stream_is_ready, .free = free_stream};
    struct udp_socket *udp = in[0].object;
    struct datagram_stream *made[] = {malloc(sizeof **made), malloc(sizeof **made)};
    int error = udp->state == UDP_BOUND ? choose_peer(udp, in[1]) : EINVALID_STATE;
    if (error || !made[0] || !made[1]) {
        free(made[0]);
        free(made[1]);
        return socket_return_nothing(call, error ?: ENOMEM);
    }
    udp->generation++;
    for (size_t i = 0; i < COUNT_OF(made); i++) {
        *made[i] = (struct datagram_stream){.pollable = {.class = &class, .references = 1},
                                            .udp = udp,
                                            .generation = udp->generation,
                                            .direction = i == 0 ? POLLIN : POLLOUT};
        pollable_retain(&udp->socket.pollable);
    }
    return socket_return(call, 0, WIT_TUPLE(WIT_OBJECT(made[0]), WIT_OBJECT(made[1])));
}

static tapvm_error *local_address(struct component_call *call, const struct wit_value *in)
{
    const struct udp_socket *udp = in[0].object;
    return socket_return_address(call, udp->state == UDP_BOUND ? 0 : EINVALID_STATE,
                                 udp->socket.host, false);
}

static tapvm_error *remote_address(struct component_call *call, const struct wit_value *in)
{
    const struct udp_socket *udp = in[0].object;
    return socket_return_address(call, udp->has_peer ? 0 : EINVALID_STATE, udp->socket.host, true);
}

struct received {
    struct wit_value members[2];
    struct address_parts sender;
};

static tapvm_error *receive(struct component_call *call, const struct wit_value *in)
{
    _Static_assert(MOST_READ_BYTES / MOST_DATAGRAM_BYTES >= MOST_DATAGRAMS,
                   "one buffer holds them");
    const struct datagram_stream *stream = in[0].object;
    if (is_stale(stream))
        return socket_return_nothing(call, EINVALID_STATE);
    size_t most = MIN(in[1].number, MOST_DATAGRAMS), count = 0;
    uint8_t *next = wasi_guest_buffer(call->context, &(uint64_t){most * MOST_DATAGRAM_BYTES});
    struct received *parts = call_allocate(call, most + 1, sizeof *parts);
    struct wit_value datagrams[MOST_DATAGRAMS];
    int error = next && parts ? 0 : ENOMEM;
    for (size_t tries = 0; !error && count < most && tries < MOST_DATAGRAMS; tries++) {
        struct address sender = {0};
        ssize_t size = recvfrom(stream->udp->socket.host, next, MOST_DATAGRAM_BYTES, 0, &sender.any,
                                &(socklen_t){sizeof sender});
        error = errno_of(size);
        if (error || !admit(stream->udp, &sender))
            continue;
        parts[count].members[0] = WIT_DATA(next, size);
        parts[count].members[1] = address_value(&sender, &parts[count].sender);
        datagrams[count] = WIT_LIST(parts[count].members, 2);
        count++;
        next += size;
    }
    return socket_return(call, count || error == EAGAIN ? 0 : error, WIT_LIST(datagrams, count));
}

static tapvm_error *check_send(struct component_call *call, const struct wit_value *in)
{
    const struct datagram_stream *stream = in[0].object;
    bool has_room =
        poll(&(struct pollfd){.fd = stream->udp->socket.host, .events = POLLOUT}, 1, 0) > 0;
    return socket_return(call, is_stale(stream) ? EINVALID_STATE : 0,
                         WIT_NUMBER(has_room ? MOST_DATAGRAMS : 0));
}

static int send_one(const struct udp_socket *udp, struct wit_value data, struct wit_value target)
{
    struct address peer = udp->peer;
    int error = udp->has_peer ? 0 : EINVAL;
    if (target.tag)
        error = socket_take_peer(&udp->socket, *target.payload, &peer);
    if (!error && udp->has_peer && !are_same(&peer, &udp->peer))
        error = EINVAL;
    if (!error && !udp->has_peer)
        error = check_peer(udp, &peer);
    return error
               ?: errno_of(
                      sendto(udp->socket.host, data.data, data.size, 0, &peer.any, sizeof peer));
}

/* An error after the first datagram is left for the next call to find. */
static tapvm_error *send_datagrams(struct component_call *call, const struct wit_value *in)
{
    const struct datagram_stream *stream = in[0].object;
    if (in[1].size > MOST_DATAGRAMS)
        return guest_trap("a send of %" PRIu32 " datagrams, where check-send permits at most %d",
                          in[1].size, MOST_DATAGRAMS);
    int error = is_stale(stream) ? EINVALID_STATE : 0;
    uint32_t count = 0;
    while (!error && count < in[1].size) {
        const struct wit_value *members = in[1].items[count].items;
        error = send_one(stream->udp, members[0], members[1]);
        count += !error;
    }
    return socket_return(call, count || error == EAGAIN ? 0 : error, WIT_NUMBER(count));
}

#define UDP(name) "[method]udp-socket." name
#define INCOMING(name) "[method]incoming-datagram-stream." name
#define OUTGOING(name) "[method]outgoing-datagram-stream." name

const struct host_interface wasi_udp_interface = {
    .name = "wasi:sockets/udp@0.2",
    .types =
        "record incoming-datagram { data: list<u8>, remote-address: ip-socket-address }"
        "record outgoing-datagram { data: list<u8>, remote-address: option<ip-socket-address> }",
    .resources =
        HOST_RESOURCES({"udp-socket", pollable_drop}, {"incoming-datagram-stream", pollable_drop},
                       {"outgoing-datagram-stream", pollable_drop}),
    .methods = HOST_METHODS(
        {UDP("start-bind"), "borrow<network>, ip-socket-address" GIVES("_"), start_bind},
        {UDP("finish-bind"), GIVES("_"), finish_bind},
        {UDP("stream"),
         "option<ip-socket-address>" GIVES(
             "tuple<incoming-datagram-stream, outgoing-datagram-stream>"),
         open_streams},
        {UDP("local-address"), GIVES("ip-socket-address"), local_address},
        {UDP("remote-address"), GIVES("ip-socket-address"), remote_address},
        {UDP("address-family"), "-> ip-address-family", socket_address_family},
        {UDP("unicast-hop-limit"), GIVES("u8"), socket_hop_limit},
        {UDP("set-unicast-hop-limit"), "u8" GIVES("_"), socket_set_hop_limit},
        {UDP("receive-buffer-size"), GIVES("u64"), socket_receive_buffer},
        {UDP("set-receive-buffer-size"), "u64" GIVES("_"), socket_set_receive_buffer},
        {UDP("send-buffer-size"), GIVES("u64"), socket_send_buffer},
        {UDP("set-send-buffer-size"), "u64" GIVES("_"), socket_set_send_buffer},
        {UDP("subscribe"), "-> pollable", pollable_subscribe},
        {INCOMING("receive"), "u64" GIVES("list<incoming-datagram>"), receive},
        {INCOMING("subscribe"), "-> pollable", pollable_subscribe},
        {OUTGOING("check-send"), GIVES("u64"), check_send},
        {OUTGOING("send"), "list<outgoing-datagram>" GIVES("u64"), send_datagrams},
        {OUTGOING("subscribe"), "-> pollable", pollable_subscribe}),
};
