/* wasi:sockets/tcp. A guest listens only on the context's listeners, and never opens a port. */
#include "vm/wasi/preview2/network_access.h"
#include "vm/wasi/preview2/tcp_stream.h"
#include "vm/wasi/system_calls.h"

#include <unistd.h>

static bool is_ready(struct pollable *pollable, struct wait_set *set)
{
    const struct tcp_socket *tcp = (struct tcp_socket *)pollable;
    if (tcp->state == TCP_LISTENING)
        return wait_for_descriptor(set, tcp->listener->host, POLLIN);
    return tcp->state != TCP_CONNECTING || wait_for_descriptor(set, tcp->socket.host, POLLOUT);
}

static void release_listener(struct tcp_socket *tcp)
{
    struct wasi_guest *guest = tcp->socket.guest;
    for (size_t i = guest->listeners.count; tcp->listener && i-- > 0;)
        if (guest->listeners.items[i] == tcp->listener)
            ARRAY_REMOVE(&guest->listeners, i);
    descriptor_release(tcp->listener);
    tcp->listener = NULL;
}

static void free_socket(struct pollable *pollable)
{
    struct tcp_socket *tcp = (struct tcp_socket *)pollable;
    release_listener(tcp);
    socket_close(&tcp->socket);
    free(tcp->unsent.items);
    free(tcp);
}

static const struct pollable_class tcp_class = {.is_ready = is_ready, .free = free_socket};

static tapvm_error *create(struct component_call *call, const struct wit_value *in)
{
    struct tcp_socket *tcp = calloc(1, sizeof *tcp);
    int error =
        tcp ? socket_open(&tcp->socket, &tcp_class, call->context, in[0], SOCK_STREAM) : ENOMEM;
    if (error) {
        free(tcp);
        return socket_return_nothing(call, error);
    }
    send_without_delay(tcp->socket.host);
    return socket_return(call, 0, WIT_OBJECT(tcp));
}

const struct host_interface wasi_tcp_create_socket_interface = {
    .name = "wasi:sockets/tcp-create-socket@0.2",
    .methods = HOST_METHODS({"create-tcp-socket", "ip-address-family" GIVES("tcp-socket"), create}),
};

/* The error for an operation that the socket's state does not allow. */
static int wrong_state(const struct tcp_socket *tcp)
{
    bool is_busy = tcp->state == TCP_BINDING || tcp->state == TCP_STARTING_TO_LISTEN ||
                   tcp->state == TCP_CONNECTING;
    return is_busy ? EALREADY : EINVALID_STATE;
}

static bool is_unicast(const struct address *address)
{
    if (address->any.sa_family == AF_INET6)
        return !IN6_IS_ADDR_MULTICAST(&address->v6.sin6_addr);
    in_addr_t host = ntohl(address->v4.sin_addr.s_addr);
    return !IN_MULTICAST(host) && host != INADDR_BROADCAST;
}

static int bind_to(struct tcp_socket *tcp, const struct address *local)
{
    struct wasi_guest *guest = tcp->socket.guest;
    if (!is_unicast(local))
        return EINVAL;
    if (!ARRAY_RESERVE(&guest->listeners, guest->listeners.count + 1))
        return ENOMEM;
    struct address actual;
    tcp->listener = access_find_listener(guest, local, true, &actual);
    tcp->wants_any_port = address_port(local) == ANY_PORT;
    if (tcp->listener)
        guest->listeners.items[guest->listeners.count++] = tcp->listener;
    /* Whether it will listen or connect is not known yet, so it may be bound for both. */
    if (access_allows_source(guest, local)) {
        int error = errno_of(bind(tcp->socket.host, &local->any, sizeof *local));
        if (error)
            release_listener(tcp);
        return error;
    }
    if (tcp->listener)
        return 0;
    struct wasi_descriptor *taken = access_find_listener(guest, local, false, &actual);
    int error = taken ? EADDRINUSE : access_refuse(guest, local, true);
    descriptor_release(taken);
    return error;
}

static tapvm_error *start_bind(struct component_call *call, const struct wit_value *in)
{
    struct tcp_socket *tcp = in[0].object;
    struct address local;
    int error = tcp->state == TCP_UNBOUND ? socket_take_local(&tcp->socket, in[2], &local)
                                          : wrong_state(tcp);
    if (!error)
        error = bind_to(tcp, &local);
    if (!error)
        tcp->state = TCP_BINDING;
    return socket_return_nothing(call, error);
}

static tapvm_error *finish(struct component_call *call, struct tcp_socket *tcp, enum tcp_state from,
                           enum tcp_state to)
{
    if (tcp->state != from)
        return socket_return_nothing(call, ENOT_IN_PROGRESS);
    tcp->state = to;
    return socket_return_nothing(call, 0);
}

static tapvm_error *finish_bind(struct component_call *call, const struct wit_value *in)
{
    return finish(call, in[0].object, TCP_BINDING, TCP_BOUND);
}

static tapvm_error *start_listen(struct component_call *call, const struct wit_value *in)
{
    struct tcp_socket *tcp = in[0].object;
    if (tcp->state != TCP_BOUND)
        return socket_return_nothing(call, wrong_state(tcp));
    if (tcp->listener) {
        tcp->state = TCP_STARTING_TO_LISTEN;
        return socket_return_nothing(call, 0);
    }
    struct address local = {0};
    getsockname(tcp->socket.host, &local.any, &(socklen_t){sizeof local});
    /* The message should name what the guest asked for. Both families have the port here. */
    local.v4.sin_port = ANY_PORT;
    return socket_return_nothing(call, access_refuse(tcp->socket.guest, &local, true));
}

static tapvm_error *finish_listen(struct component_call *call, const struct wit_value *in)
{
    return finish(call, in[0].object, TCP_STARTING_TO_LISTEN, TCP_LISTENING);
}

static int connect_to(struct tcp_socket *tcp, const struct address *peer)
{
    if (!is_unicast(peer))
        return EINVAL;
    if (tcp->listener && !tcp->wants_any_port)
        return EADDRINUSE;
    if (!access_allows_peer(tcp->socket.guest, peer))
        return access_refuse(tcp->socket.guest, peer, false);
    release_listener(tcp);
    int error = errno_of(connect(tcp->socket.host, &peer->any, sizeof *peer));
    if (error == EINPROGRESS)
        error = 0;
    tcp->state = error ? TCP_CLOSED : TCP_CONNECTING;
    /* That is how Linux says that no port is free. */
    return error == EADDRNOTAVAIL ? EADDRINUSE : error;
}

static tapvm_error *start_connect(struct component_call *call, const struct wit_value *in)
{
    struct tcp_socket *tcp = in[0].object;
    if (tcp->state != TCP_UNBOUND && tcp->state != TCP_BOUND)
        return socket_return_nothing(call, wrong_state(tcp));
    struct address peer;
    return socket_return_nothing(call, socket_take_peer(&tcp->socket, in[2], &peer)
                                           ?: connect_to(tcp, &peer));
}

static tapvm_error *finish_connect(struct component_call *call, const struct wit_value *in)
{
    struct tcp_socket *tcp = in[0].object;
    if (tcp->state != TCP_CONNECTING)
        return socket_return_nothing(call, ENOT_IN_PROGRESS);
    if (poll(&(struct pollfd){.fd = tcp->socket.host, .events = POLLOUT}, 1, 0) <= 0)
        return socket_return_nothing(call, EAGAIN);
    int error = 0;
    getsockopt(tcp->socket.host, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    struct wit_value streams[2];
    if (!error)
        error = tcp_streams_new(tcp, streams);
    tcp->state = error ? TCP_CLOSED : TCP_CONNECTED;
    return socket_return(call, error, WIT_LIST(streams, 2));
}

/* Sets three objects: the connection and its streams. */
static int accept_on(const struct tcp_socket *tcp, struct wit_value made[3])
{
    struct wasi_guest *guest = tcp->socket.guest;
    if (!wasi_guest_may_open(guest))
        return EMFILE;
    int host = accept4(tcp->listener->host, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (host < 0)
        return errno;
    struct tcp_socket *connection = malloc(sizeof *connection);
    if (!connection) {
        close(host);
        return ENOMEM;
    }
    *connection = (struct tcp_socket){
        .socket = socket_of(&tcp_class, guest, host, tcp->socket.family), .state = TCP_CONNECTED};
    send_without_delay(host);
    socket_copy_options(&tcp->socket, &connection->socket);
    made[0] = WIT_OBJECT(connection);
    int error = tcp_streams_new(connection, made + 1);
    if (error)
        free_socket(&connection->socket.pollable);
    return error;
}

static tapvm_error *accept_connection(struct component_call *call, const struct wit_value *in)
{
    const struct tcp_socket *tcp = in[0].object;
    struct wit_value made[3];
    int error = tcp->state == TCP_LISTENING ? accept_on(tcp, made) : EINVALID_STATE;
    return socket_return(call, error, WIT_LIST(made, 3));
}

static tapvm_error *local_address(struct component_call *call, const struct wit_value *in)
{
    const struct tcp_socket *tcp = in[0].object;
    bool has_none =
        tcp->state == TCP_UNBOUND || tcp->state == TCP_BINDING || tcp->state == TCP_CLOSED;
    return socket_return_address(call, has_none ? wrong_state(tcp) : 0,
                                 tcp->listener ? tcp->listener->host : tcp->socket.host, false);
}

static tapvm_error *remote_address(struct component_call *call, const struct wit_value *in)
{
    const struct tcp_socket *tcp = in[0].object;
    return socket_return_address(call, tcp->state == TCP_CONNECTED ? 0 : EINVALID_STATE,
                                 tcp->socket.host, true);
}

static tapvm_error *is_listening(struct component_call *call, const struct wit_value *in)
{
    const struct tcp_socket *tcp = in[0].object;
    return call_return(call, WIT_NUMBER(tcp->state == TCP_LISTENING));
}

/* It is a hint, and the listener keeps the size that its owner gave it. */
static tapvm_error *set_backlog(struct component_call *call, const struct wit_value *in)
{
    const struct tcp_socket *tcp = in[0].object;
    if (in[1].number == 0)
        return socket_return_nothing(call, EINVAL);
    return socket_return_nothing(call, tcp->state >= TCP_CONNECTING ? EINVALID_STATE : 0);
}

static tapvm_error *shut_down(struct component_call *call, const struct wit_value *in)
{
    enum {
        RECEIVE,
        SEND,
        BOTH
    };
    struct tcp_socket *tcp = in[0].object;
    if (tcp->state != TCP_CONNECTED)
        return socket_return_nothing(call, EINVALID_STATE);
    if (in[1].tag != SEND)
        tcp->is_receive_shut = true;
    if (in[1].tag != RECEIVE)
        tcp_shut_send(tcp);
    return socket_return_nothing(call, 0);
}

#define TCP(name) "[method]tcp-socket." name

const struct host_interface wasi_tcp_interface = {
    .name = "wasi:sockets/tcp@0.2",
    .types = "enum shutdown-type { receive, send, both }",
    .resources = HOST_RESOURCES({"tcp-socket", pollable_drop}),
    .methods = HOST_METHODS(
        {TCP("start-bind"), "borrow<network>, ip-socket-address" GIVES("_"), start_bind},
        {TCP("finish-bind"), GIVES("_"), finish_bind},
        {TCP("start-connect"), "borrow<network>, ip-socket-address" GIVES("_"), start_connect},
        {TCP("finish-connect"), GIVES("tuple<input-stream, output-stream>"), finish_connect},
        {TCP("start-listen"), GIVES("_"), start_listen},
        {TCP("finish-listen"), GIVES("_"), finish_listen},
        {TCP("accept"), GIVES("tuple<tcp-socket, input-stream, output-stream>"), accept_connection},
        {TCP("local-address"), GIVES("ip-socket-address"), local_address},
        {TCP("remote-address"), GIVES("ip-socket-address"), remote_address},
        {TCP("is-listening"), "-> bool", is_listening},
        {TCP("address-family"), "-> ip-address-family", socket_address_family},
        {TCP("set-listen-backlog-size"), "u64" GIVES("_"), set_backlog},
        {TCP("keep-alive-enabled"), GIVES("bool"), socket_keep_alive},
        {TCP("set-keep-alive-enabled"), "bool" GIVES("_"), socket_set_keep_alive},
        {TCP("keep-alive-idle-time"), GIVES("duration"), socket_idle_time},
        {TCP("set-keep-alive-idle-time"), "duration" GIVES("_"), socket_set_idle_time},
        {TCP("keep-alive-interval"), GIVES("duration"), socket_interval},
        {TCP("set-keep-alive-interval"), "duration" GIVES("_"), socket_set_interval},
        {TCP("keep-alive-count"), GIVES("u32"), socket_count},
        {TCP("set-keep-alive-count"), "u32" GIVES("_"), socket_set_count},
        {TCP("hop-limit"), GIVES("u8"), socket_hop_limit},
        {TCP("set-hop-limit"), "u8" GIVES("_"), socket_set_hop_limit},
        {TCP("receive-buffer-size"), GIVES("u64"), socket_receive_buffer},
        {TCP("set-receive-buffer-size"), "u64" GIVES("_"), socket_set_receive_buffer},
        {TCP("send-buffer-size"), GIVES("u64"), socket_send_buffer},
        {TCP("set-send-buffer-size"), "u64" GIVES("_"), socket_set_send_buffer},
        {TCP("subscribe"), "-> pollable", pollable_subscribe},
        {TCP("shutdown"), "shutdown-type" GIVES("_"), shut_down}),
};
