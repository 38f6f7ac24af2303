/*
 * libmicrohttpd sends nothing until it has received the whole request. So when a guest cannot go on
 * until its response is sent, the rest of the request is spooled in memory, within limits. And a
 * refusal that cannot wait for the request's end is written to the socket without the library.
 */
#include "vm/cli/server/client_connection.h"

#include "probes/base/clock.h"
#include "vm/cli/server/request_head.h"

#include <poll.h>
#include <stdio.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#define IDLE_NS (75 * NS_PER_S)
/* After the guest's end: for the rest of the request, and for each part of the response. */
#define STALL_NS (30 * NS_PER_S)
/* A close with unread bytes is a reset, which may overtake the refusal. */
#define LINGER_NS NS_PER_S

#define MOST_SPOOLED_BYTES ((size_t)16 << 20)
#define MOST_SPOOLED_BYTES_IN_ALL ((size_t)256 << 20)
/* The library's, for both heads and its buffers. */
#define CONNECTION_BYTES ((size_t)64 << 10)

struct client_connection {
    struct connection_commons *commons;
    struct MHD_Daemon *daemon;
    int socket, events; /* the library owns both */
    bool is_closed;     /* or is not to be used any more */
    bool has_hung_up;   /* the client will send nothing more */
    uint64_t progress_ns, head_deadline_ns;
    /* The library may begin the next while the guest of the current one still runs. */
    struct exchange *current, *next;
};

/* Refusals */

static int refusal_text(unsigned status, char *text, size_t size)
{
    return snprintf(text, size, "%u %s\n", status, mhd.get_reason_phrase_for(status));
}

void socket_refuse(int socket, unsigned status)
{
    char body[64], whole[256];
    int body_size = refusal_text(status, body, sizeof body);
    int size = snprintf(whole, sizeof whole,
                        "HTTP/1.1 %.*s\r\nConnection: close\r\nContent-Type: text/plain\r\n"
                        "Content-Length: %d\r\n\r\n%s",
                        body_size - 1, body, body_size, body);
    send(socket, whole, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL);
    shutdown(socket, SHUT_WR);
    recv(socket, NULL, INT_MAX, MSG_DONTWAIT | MSG_TRUNC);
}

static bool poll_by(struct pollfd *polled, size_t count, uint64_t deadline_ns)
{
    uint64_t time_ns = now_ns();
    if (time_ns >= deadline_ns)
        return false;
    struct timespec delay = timespec_from_ns(deadline_ns - time_ns);
    return ppoll(polled, count, &delay, NULL) != 0;
}

static void refuse_and_close(struct client_connection *connection, unsigned status)
{
    if (connection->is_closed)
        return;
    connection->is_closed = true;
    socket_refuse(connection->socket, status);
    struct pollfd readable = {.fd = connection->socket, .events = POLLIN};
    for (uint64_t deadline_ns = now_ns() + LINGER_NS; poll_by(&readable, 1, deadline_ns);)
        if (recv(connection->socket, NULL, INT_MAX, MSG_DONTWAIT | MSG_TRUNC) <= 0)
            break;
}

/* A plain close would end a response of HTTP/1.0 as if it were whole. */
static void reset(struct client_connection *connection)
{
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if (!connection->is_closed)
        (void)connect(connection->socket, &nowhere, sizeof nowhere);
    connection->is_closed = true;
}

/* The response */

static bool has_no_body(const struct exchange *exchange)
{
    unsigned status = exchange->outparam.response->status;
    return status == MHD_HTTP_NO_CONTENT || status == MHD_HTTP_NOT_MODIFIED ||
           strcmp(exchange->request->method, "HEAD") == 0;
}

const char *exchange_fault(const struct exchange *exchange)
{
    const struct http_message *response = exchange->outparam.response;
    if (!response)
        return exchange->outparam.failure ?: "no response";
    if (response->status < MHD_HTTP_OK)
        return "an informational status";
    if (response->state != BODY_FAILED || has_no_body(exchange))
        return NULL;
    switch (response->stream.error.code) {
    case HTTP_ERROR_TERMINATED:
        return NULL;
    case HTTP_ERROR_INCOMPLETE:
        return "a body that it did not finish";
    case HTTP_ERROR_PROTOCOL:
    case HTTP_ERROR_RESPONSE_BODY_SIZE:
        return "a Content-Length that does not fit its body";
    default:
        return response->stream.error.text;
    }
}

/* The library takes no empty value and no tab, and writes Content-Length itself. */
static bool add_fields(struct MHD_Response *reply, const struct http_fields *fields,
                       __typeof__(MHD_add_response_header) *add)
{
    bool is_whole = true;
    for (struct http_field field = {0}; is_whole && fields_next(fields, &field);) {
        if (strcasecmp(field.name, "content-length") == 0)
            continue;
        char value[MOST_FIELD_BYTES];
        stpcpy(value, *field.value ? field.value : " ");
        for (char *tab = value; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        is_whole = add(reply, field.name, value) == MHD_YES;
    }
    return is_whole;
}

static ssize_t give_body(void *data, uint64_t position, char *buffer, size_t size)
{
    (void)position;
    struct exchange *exchange = data;
    struct http_message *response = exchange->outparam.response;
    size = body_take(response, buffer, size);
    exchange->is_starved = !size && response->state != BODY_FINISHED;
    if (size)
        exchange->connection->progress_ns = now_ns();
    if (size || exchange->is_starved)
        return (ssize_t)size;
    return !response->trailers ||
                   add_fields(exchange->reply, response->trailers, mhd.add_response_footer)
               ? MHD_CONTENT_READER_END_OF_STREAM
               : MHD_CONTENT_READER_END_WITH_ERROR;
}

/*
 * The library ends a chunked response even if it has no body, and the client would take that for
 * the start of its next one. So a 304 gets a length of 0, which caches ignore. For HEAD that would
 * be a wrong answer, and only a close lets the library send neither.
 */
static struct MHD_Response *make_head_of_unknown_length(struct exchange *exchange)
{
    if (exchange->outparam.response->status != MHD_HTTP_NO_CONTENT &&
        exchange->outparam.response->status != MHD_HTTP_NOT_MODIFIED) {
        struct MHD_Response *reply = mhd.create_response_from_callback(
            MHD_SIZE_UNKNOWN, BODY_WINDOW_BYTES, give_body, exchange, NULL);
        if (reply)
            mhd.set_response_options(reply, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
        return reply;
    }
    return mhd.create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
}

/* One that is whole already goes out with its head, in one write. */
static struct MHD_Response *make_reply(struct exchange *exchange)
{
    const struct http_message *response = exchange->outparam.response;
    bool is_whole = response->state == BODY_FINISHED && !response->trailers;
    bool has_length =
        response->declared_length != UNKNOWN_LENGTH || (is_whole && response->buffer.count);
    struct MHD_Response *reply;
    if (has_no_body(exchange) && !has_length)
        reply = make_head_of_unknown_length(exchange);
    else if (is_whole)
        reply = mhd.create_response_from_buffer(response->buffer.count, response->buffer.items,
                                                MHD_RESPMEM_PERSISTENT);
    else
        reply = mhd.create_response_from_callback(response->declared_length, BODY_WINDOW_BYTES,
                                                  give_body, exchange, NULL);
    if (!reply || add_fields(reply, response->headers, mhd.add_response_header))
        return reply;
    mhd.destroy_response(reply);
    return NULL;
}

static struct MHD_Response *make_refusal(unsigned status)
{
    char text[64];
    size_t size = (size_t)refusal_text(status, text, sizeof text);
    struct MHD_Response *reply = mhd.create_response_from_buffer(size, text, MHD_RESPMEM_MUST_COPY);
    if (reply)
        mhd.add_response_header(reply, "Content-Type", "text/plain");
    return reply;
}

static bool has_reply(const struct exchange *exchange)
{
    return exchange->refusal || (exchange->outparam.response && !exchange_fault(exchange));
}

static enum MHD_Result queue_reply(struct exchange *exchange, struct MHD_Connection *client)
{
    if (!exchange->refusal && !(exchange->reply = make_reply(exchange)))
        exchange->refusal = MHD_HTTP_INTERNAL_SERVER_ERROR;
    if (exchange->refusal && !(exchange->reply = make_refusal(exchange->refusal)))
        return MHD_NO;
    if (exchange->connection->commons->is_stopping)
        mhd.add_response_header(exchange->reply, "Connection", "close");
    exchange->status = exchange->refusal ?: exchange->outparam.response->status;
    return mhd.queue_response(client, exchange->status, exchange->reply);
}

/* The request */

static void refuse(struct exchange *exchange, unsigned status)
{
    exchange->refusal = exchange->refusal ?: status;
}

static void take_body(struct exchange *exchange, const char *bytes, size_t size)
{
    struct http_message *request = exchange->request;
    if (exchange->guest.store && !message_is_held_by_guest(request))
        body_discard(request);
    body_put(request, bytes, size);
    size_t pending = body_pending_bytes(request);
    if (pending <= MAX(exchange->spooled_bytes, 2 * BODY_WINDOW_BYTES))
        return;
    size_t added = pending - exchange->spooled_bytes;
    size_t in_all = atomic_fetch_add(&exchange->connection->commons->spooled_bytes, added) + added;
    exchange->spooled_bytes = pending;
    if (pending > MOST_SPOOLED_BYTES)
        refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE);
    else if (in_all > MOST_SPOOLED_BYTES_IN_ALL)
        refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE);
}

/* The library calls it for the head, for each part of the body, and then until it has a reply. */
static enum MHD_Result on_request(void *data, struct MHD_Connection *client, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request_data)
{
    (void)path;
    const struct client_connection *connection = data;
    struct exchange *exchange = *request_data;
    if (!exchange)
        return MHD_NO;
    if (!exchange->has_head) {
        exchange->has_head = true;
        if (!exchange->refusal)
            exchange->refusal = request_read_head(exchange->request, client, method, version,
                                                  connection->commons->authority);
    } else if (*upload_size) {
        take_body(exchange, upload, *upload_size);
        *upload_size = 0;
    } else if (!exchange->is_received) {
        exchange->is_received = true;
        refuse(exchange, request_read_trailers(exchange->request, client));
        if (!exchange->refusal)
            body_finish(exchange->request);
    } else if (exchange == connection->current && has_reply(exchange)) {
        return queue_reply(exchange, client);
    }
    return MHD_YES;
}

static void on_completed(void *data, struct MHD_Connection *client, void **request_data,
                         enum MHD_RequestTerminationCode reason)
{
    (void)client;
    struct exchange *exchange = *request_data;
    if (exchange && exchange->status && reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        exchange->is_sent = true;
    else
        ((struct client_connection *)data)->is_closed = true;
}

static void on_connection(void *data, struct MHD_Connection *client, void **socket_data,
                          enum MHD_ConnectionNotificationCode change)
{
    (void)client, (void)socket_data;
    if (change == MHD_CONNECTION_NOTIFY_CLOSED)
        ((struct client_connection *)data)->is_closed = true;
}

/* Driving */

static bool has_work_at_hand(const struct client_connection *connection)
{
    MHD_UNSIGNED_LONG_LONG delay_ms;
    return mhd.get_timeout(connection->daemon, &delay_ms) == MHD_YES && delay_ms == 0;
}

/* Whether only the library or the client can move it on. */
static bool is_up_to_library(const struct exchange *exchange)
{
    const struct http_message *response = exchange->outparam.response;
    if (exchange->is_sent || exchange->connection->is_closed)
        return false;
    if (!exchange->is_received)
        return !exchange->refusal && (body_pending_bytes(exchange->request) < BODY_WINDOW_BYTES ||
                                      (response && body_holds_up_writer(response)));
    if (!exchange->status)
        return has_reply(exchange);
    return !exchange->is_starved || body_pending_bytes(response) ||
           response->state == BODY_FINISHED;
}

/* Returns whether it must wait for the client. */
static bool advance(struct exchange *exchange)
{
    struct client_connection *connection = exchange->connection;
    for (bool is_first = true; is_up_to_library(exchange); is_first = false) {
        if (!is_first && !has_work_at_hand(connection)) {
            /* The library misses a hang-up that came together with the last bytes. */
            if (exchange->is_received || !connection->has_hung_up)
                return true;
            connection->is_closed = true;
            break;
        }
        exchange->is_starved = false;
        uint64_t received = exchange->request->written_bytes;
        mhd.run(connection->daemon);
        /* An endless body that is dropped must not keep the thread from its deadlines. */
        if (exchange->request->is_unwanted && exchange->request->written_bytes > received &&
            !exchange->is_received)
            return true;
    }
    return false;
}

/* False once the deadline has passed. A signal ends the wait too. */
static bool wait_for_client(struct client_connection *connection, bool is_receiving,
                            uint64_t deadline_ns)
{
    struct pollfd polled[] = {{.fd = connection->events, .events = POLLIN},
                              {.fd = connection->socket, .events = POLLRDHUP}};
    if (has_work_at_hand(connection))
        return now_ns() < deadline_ns;
    bool is_in_time = poll_by(polled, is_receiving ? 2 : 1, deadline_ns);
    connection->has_hung_up |= polled[1].revents != 0;
    return is_in_time;
}

static bool is_over(struct pollable *pollable, struct wait_set *set)
{
    struct exchange *exchange = (struct exchange *)pollable;
    struct client_connection *connection = exchange->connection;
    struct http_message *response = exchange->outparam.response;
    if (!exchange->is_received && !connection->is_closed &&
        body_pending_bytes(exchange->request) < BODY_WINDOW_BYTES)
        connection->has_hung_up |= wait_for_descriptor(set, connection->socket, POLLRDHUP);
    if (advance(exchange)) {
        wait_for_descriptor(set, connection->events, POLLIN);
        if (has_work_at_hand(connection))
            wait_for_time(set, 0);
    }
    bool is_lost = !exchange->is_sent && connection->is_closed;
    if (is_lost || exchange->refusal)
        body_fail(exchange->request, HTTP_ERROR_TERMINATED);
    if (response && (is_lost || exchange->refusal))
        body_fail(response, HTTP_ERROR_TERMINATED);
    if (response && (exchange->is_sent || response->status < MHD_HTTP_OK))
        body_discard(response);
    return response && (exchange->is_sent || is_lost);
}

bool exchange_complete(struct exchange *exchange)
{
    struct client_connection *connection = exchange->connection;
    bool is_faulty = !exchange->refusal && exchange_fault(exchange);
    if (is_faulty && !exchange->status)
        exchange->refusal = MHD_HTTP_INTERNAL_SERVER_ERROR;
    else if (is_faulty && !exchange->is_sent)
        reset(connection);
    body_discard(exchange->request);
    connection->progress_ns = now_ns();
    while (advance(exchange)) {
        if (wait_for_client(connection, !exchange->is_received, connection->progress_ns + STALL_NS))
            continue;
        if (exchange->is_received)
            reset(connection);
        else
            refuse(exchange, MHD_HTTP_REQUEST_TIMEOUT);
    }
    if (exchange->is_sent)
        return true;
    if (connection->is_closed || exchange->is_received) {
        reset(connection);
        return false;
    }
    exchange->status = exchange->refusal;
    refuse_and_close(connection, exchange->refusal);
    return true;
}

/* The connection */

static void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    if (exchange->spooled_bytes)
        exchange->connection->commons->spooled_bytes -= exchange->spooled_bytes;
    if (exchange->reply)
        mhd.destroy_response(exchange->reply);
    message_release(exchange->request);
    message_release(exchange->outparam.response);
    free(exchange);
}

/* Only here does the library show the target as it came. The result is the request's data. */
static void *on_target(void *data, const char *target, struct MHD_Connection *client)
{
    (void)client;
    /* The connection keeps one reference, so there is no `free`. */
    static const struct pollable_class class = {.is_ready = is_over};
    struct client_connection *connection = data;
    struct exchange *exchange = connection->next ? NULL : malloc(sizeof *exchange);
    if (!exchange)
        return NULL;
    *exchange =
        (struct exchange){.pollable = {.class = &class, .references = 1}, .connection = connection};
    exchange->request = message_new(fields_new(&exchange->guest));
    if (!exchange->request) {
        free(exchange);
        return NULL;
    }
    exchange->refusal = request_read_target(exchange->request, target ?: "");
    return connection->next = exchange;
}

static bool has_next_head(const struct client_connection *connection)
{
    return connection->next && connection->next->has_head;
}

/* Until the client has sent some of it, it does not wait. */
static void read_head(struct client_connection *connection, bool is_readable)
{
    uint64_t deadline_ns = MIN(connection->head_deadline_ns, now_ns() + HEAD_NS);
    for (bool has_begun = is_readable; !connection->is_closed && !has_next_head(connection);
         is_readable = false) {
        has_begun |= connection->next != NULL;
        if (!has_begun && !has_work_at_hand(connection))
            return;
        if (!is_readable && !wait_for_client(connection, true, deadline_ns)) {
            if (connection->next)
                refuse_and_close(connection, MHD_HTTP_REQUEST_TIMEOUT);
            connection->is_closed = true;
            return;
        }
        mhd.run(connection->daemon);
        if (!has_next_head(connection) && !has_work_at_hand(connection) && connection->has_hung_up)
            connection->is_closed = true;
    }
}

struct exchange *connection_next_request(struct client_connection *connection, uint32_t events)
{
    connection->has_hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    if (connection->is_closed)
        return NULL;
    if (connection->current)
        connection->head_deadline_ns = now_ns() + IDLE_NS;
    exchange_free(connection->current);
    connection->current = NULL;
    read_head(connection, events != 0);
    if (connection->is_closed || !connection->next)
        return NULL;
    connection->current = connection->next;
    connection->next = NULL;
    if (!connection->current->refusal)
        return connection->current;
    refuse_and_close(connection, connection->current->refusal);
    return NULL;
}

uint64_t connection_idle_deadline(const struct client_connection *connection)
{
    return connection->is_closed ? 0 : connection->head_deadline_ns;
}

struct client_connection *connection_open(struct connection_commons *commons, int socket,
                                          const struct address *peer)
{
    struct client_connection *connection = malloc(sizeof *connection);
    if (connection) {
        *connection = (struct client_connection){
            .commons = commons, .socket = socket, .head_deadline_ns = now_ns() + HEAD_NS};
        /* clang-format off */
        connection->daemon = mhd.start_daemon(
            MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, connection,
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
            MHD_OPTION_URI_LOG_CALLBACK, on_target, connection,
            MHD_OPTION_NOTIFY_COMPLETED, on_completed, connection,
            MHD_OPTION_NOTIFY_CONNECTION, on_connection, connection,
            MHD_OPTION_END);
        /* clang-format on */
    }
    if (!connection || !connection->daemon) {
        socket_refuse(socket, MHD_HTTP_SERVICE_UNAVAILABLE);
        close(socket);
        free(connection);
        return NULL;
    }
    connection->events =
        mhd.get_daemon_info(connection->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    socklen_t size = peer->any.sa_family == AF_INET6 ? sizeof peer->v6 : sizeof peer->v4;
    if (mhd.add_connection(connection->daemon, socket, &peer->any, size) != MHD_YES)
        connection->is_closed = true;
    return connection;
}

void connection_close(struct client_connection *connection)
{
    mhd.stop_daemon(connection->daemon);
    exchange_free(connection->current);
    exchange_free(connection->next);
    free(connection);
}
