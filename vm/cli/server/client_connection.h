/*
 * One client's connection, and its requests in turn. One thread has it at a time, and that also
 * runs the guest. libmicrohttpd has a daemon for just this connection, and that is driven only
 * while the guest waits and after it has ended. So a request never changes threads.
 */
#ifndef VM_CLI_SERVER_CLIENT_CONNECTION_H
#define VM_CLI_SERVER_CLIENT_CONNECTION_H

#include "probes/base/clock.h"
#include "vm/wasi/http/wasi_http.h"

/* For a request's line and headers. No connection may be idle for less. */
#define HEAD_NS (10 * NS_PER_S)

/* What all connections share. */
struct connection_commons {
    const char *authority; /* where the server listens */
    atomic_bool is_stopping;
    atomic_size_t spooled_bytes; /* of request bodies that are read ahead of their guests */
};

struct client_connection;

/* A request and its response. It is the guest's transport: see http_message.h. */
struct exchange {
    struct pollable pollable; /* is ready when nothing is left to receive or send */
    struct wasi_guest guest;  /* the handler fills it in, but for `field_list_count` */
    struct http_message *request;
    struct response_outparam outparam;
    /* The status that the server gives in the guest's place, unless another is queued; or 0. */
    unsigned refusal;
    unsigned status; /* that was queued, or 0 */

    /* Private. */
    struct client_connection *connection;
    struct MHD_Response *reply;
    size_t spooled_bytes;
    bool has_head, is_received, is_starved, is_sent;
};

/* Takes over the socket, on failure too. NULL without memory or descriptors. */
struct client_connection *connection_open(struct connection_commons *commons, int socket,
                                          const struct address *peer);
void connection_close(struct client_connection *connection);

/*
 * The next request that is fit for a guest; it refuses others. It waits for the rest of a head that
 * has begun, and otherwise gives NULL. `events` are what epoll has just said of the socket, or 0.
 */
struct exchange *connection_next_request(struct client_connection *connection, uint32_t events);

/* Without a next request: until when it may wait for its socket to be readable. 0 if it is over. */
uint64_t connection_idle_deadline(const struct client_connection *connection);

/* After its guest has been freed: why its response cannot be sent whole, or NULL. */
const char *exchange_fault(const struct exchange *exchange);

/*
 * Sends the rest of the response, and waits for that. A response that is not whole becomes a 500,
 * or if some has been sent, a reset. Returns whether the client was sent all of `status`.
 */
bool exchange_complete(struct exchange *exchange);

/* Answers on a socket that no library has, without waiting. */
void socket_refuse(int socket, unsigned status);

#endif
