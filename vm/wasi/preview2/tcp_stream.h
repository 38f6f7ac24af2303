/* A TCP socket's object, and the two streams of its connection. */
#ifndef VM_WASI_PREVIEW2_TCP_STREAM_H
#define VM_WASI_PREVIEW2_TCP_STREAM_H

#include "vm/wasi/preview2/wasi_socket.h"

/* https://github.com/WebAssembly/wasi-sockets/blob/main/TcpSocketOperationalSemantics.md */
enum tcp_state {
    TCP_UNBOUND,
    TCP_BINDING,
    TCP_BOUND,
    TCP_STARTING_TO_LISTEN,
    TCP_LISTENING,
    TCP_CONNECTING,
    TCP_CONNECTED,
    TCP_CLOSED,
};

struct tcp_socket {
    struct wasi_socket socket;
    enum tcp_state state;
    /*
     * A reference to the context's listener, if it is bound to one. Its own socket then only holds
     * the options, since others may share the listener.
     */
    struct wasi_descriptor *listener;
    bool wants_any_port;

    ARRAY(uint8_t) unsent; /* the end of a write that the kernel had no room for */
    int send_error;
    bool is_receive_shut, is_send_shut;
};

/* Sets two objects: the input stream and the output stream. Returns 0 or ENOMEM. */
int tcp_streams_new(struct tcp_socket *tcp, struct wit_value streams[2]);

/* The peer sees the end once all that was written has been sent. */
void tcp_shut_send(struct tcp_socket *tcp);

#endif
