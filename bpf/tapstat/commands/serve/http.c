/* Drives libmicrohttpd from the event loop, and holds its clients to limits. */
#include "bpf/tapstat/commands/serve/http.h"

#include "bpf/tapstat/os/timer.h"
#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_CONNECTIONS 64
#define MAX_DELAYED_REQUESTS 8
#define MAX_REQUEST_BYTES (32 << 10)
/* Past this, clients that do not read keep no further body in memory. */
#define MAX_UNSENT_BYTES (64 << 20)
#define REQUEST_LIMIT_NS (5 * NS_PER_S)
#define RESPONSE_LIMIT_NS (30 * NS_PER_S)

#define PLAIN_TEXT "text/plain; charset=utf-8"

/*
 * The library's own time limit is not used. It starts again at each byte, so a trickle would never
 * end, and it drops a client for the time that tapstat itself was busy.
 */
struct client {
    struct MHD_Connection *connection;
    uint64_t deadline_ns;
    size_t body_bytes;
    uint64_t delay_ns; /* not 0 from the request until its answer */
    bool is_suspended; /* until the deadline */
};

struct http_request {
    struct MHD_Connection *connection;
};

struct http {
    struct MHD_Daemon *daemon;
    int listener;
    const struct hosts *hosts; /* NULL if any will do */
    const struct http_route *routes;
    void *context;
    struct watch watch;
    struct timer timer;
    struct client clients[MAX_CONNECTIONS];
    uint64_t error_counts[HTTP_ERROR_COUNT];
};

static const char *const common_headers[][2] = {
    {"Allow", "GET, HEAD"},
    {"Cache-Control", "no-store"},
    {"Connection", "close"},
    {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'"},
    {"X-Content-Type-Options", "nosniff"},
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               const char *content_type, struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    bool is_whole = MHD_add_response_header(response, "Content-Type", content_type);
    for (size_t i = 0; is_whole && i < COUNT_OF(common_headers); i++)
        is_whole = MHD_add_response_header(response, common_headers[i][0], common_headers[i][1]);
    enum MHD_Result result = is_whole ? MHD_queue_response(connection, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *fixed(const char *text)
{
    return MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);
}

const char *http_argument(const struct http_request *request, const char *name)
{
    const char *value = NULL;
    if (!MHD_lookup_connection_value_n(request->connection, MHD_GET_ARGUMENT_KIND, name,
                                       strlen(name), &value, NULL))
        return NULL;
    return value ? value : "";
}

static tapvm_error *write_body(const struct http *http, const struct http_route *route,
                               struct client *client, struct MHD_Response **response)
{
    char *body = NULL;
    FILE *file = open_memstream(&body, &client->body_bytes);
    struct http_request request = {client->connection};
    tapvm_error *error = file ? route->write(http->context, &request, file) : NULL;
    bool is_whole = file && !ferror(file);
    is_whole &= file && fclose(file) == 0;
    *response = is_whole && !error ? MHD_create_response_from_buffer(client->body_bytes, body,
                                                                     MHD_RESPMEM_MUST_FREE)
                                   : NULL;
    if (*response)
        return NULL;
    free(body);
    client->body_bytes = 0;
    return error ? error : error_out_of_memory();
}

/* For NULL, a free place. The library's own limit leaves one for each connection. */
static struct client *client_of(struct http *http, const struct MHD_Connection *connection)
{
    struct client *client = http->clients;
    while (client->connection != connection && client < &http->clients[MAX_CONNECTIONS - 1])
        client++;
    return client;
}

static size_t unsent_bytes(const struct http *http)
{
    size_t bytes = 0;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        bytes += http->clients[i].body_bytes;
    return bytes;
}

static void note_connection(void *http, struct MHD_Connection *connection, void **socket_context,
                            enum MHD_ConnectionNotificationCode change)
{
    (void)socket_context;
    if (change == MHD_CONNECTION_NOTIFY_STARTED)
        *client_of(http, NULL) =
            (struct client){.connection = connection, .deadline_ns = now_ns() + REQUEST_LIMIT_NS};
    else
        *client_of(http, connection) = (struct client){0};
}

/* A client that sends no Host is no browser. */
static bool may_read(const struct http *http, struct MHD_Connection *connection,
                     const struct http_route *route)
{
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    return route->text || route->is_for_any_host || !http->hosts || !host ||
           hosts_allow(http->hosts, host);
}

static enum MHD_Result refuse(struct http *http, struct MHD_Connection *connection,
                              enum http_error error)
{
    static const struct {
        unsigned status;
        const char *text;
    } refusals[] = {
        [HTTP_HOST_REFUSED] = {MHD_HTTP_FORBIDDEN,
                               "This host name is not allowed. Use localhost or an IP address, or "
                               "start tapstat serve with --allow-host NAME.\n"},
        [HTTP_BUSY] = {MHD_HTTP_SERVICE_UNAVAILABLE,
                       "Other clients have yet to get or read their answers. Try again.\n"},
        [HTTP_FAILED] = {MHD_HTTP_INTERNAL_SERVER_ERROR,
                         "That failed. tapstat's standard error has the cause.\n"},
    };
    http->error_counts[error]++;
    return respond(connection, refusals[error].status, PLAIN_TEXT, fixed(refusals[error].text));
}

/* Takes over the error. */
static enum MHD_Result fail(struct http *http, struct MHD_Connection *connection,
                            tapvm_error *error)
{
    if (tapvm_error_kind_of(error) != TAPVM_ERROR_USAGE) {
        warn_of(error);
        return refuse(http, connection, HTTP_FAILED);
    }
    char text[512];
    int size = snprintf(text, sizeof text, "%.500s\n", tapvm_error_message(error));
    tapvm_error_free(error);
    struct MHD_Response *response =
        MHD_create_response_from_buffer((size_t)size, text, MHD_RESPMEM_MUST_COPY);
    /* With this header, `go tool pprof` shows the text. */
    if (response)
        MHD_add_response_header(response, "X-Go-Pprof", "1");
    return respond(connection, MHD_HTTP_BAD_REQUEST, PLAIN_TEXT, response);
}

/* The library calls `answer` again once the connection is resumed. */
static enum MHD_Result put_off(struct http *http, const struct http_route *route,
                               struct client *client)
{
    size_t delayed = 0;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        delayed += http->clients[i].is_suspended;
    if (delayed >= MAX_DELAYED_REQUESTS)
        return refuse(http, client->connection, HTTP_BUSY);
    struct http_request request = {client->connection};
    tapvm_error *error = route->delay(http->context, &request, &client->delay_ns);
    if (error)
        return fail(http, client->connection, error);
    client->deadline_ns = now_ns() + client->delay_ns;
    client->is_suspended = true;
    MHD_suspend_connection(client->connection);
    return MHD_YES;
}

/* Answers as soon as the headers are in, so that no body is ever read. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request_context)
{
    (void)version, (void)upload, (void)upload_size, (void)request_context;
    struct http *http = context;
    struct client *client = client_of(http, connection);
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT,
                       fixed("This server is read-only.\n"));
    const struct http_route *route = http->routes;
    while (route->path && strcmp(route->path, path) != 0)
        route++;
    if (!route->path)
        return respond(connection, MHD_HTTP_NOT_FOUND, PLAIN_TEXT,
                       fixed("There is no such page. Try /, /metrics or /healthz.\n"));
    if (!may_read(http, connection, route))
        return refuse(http, connection, HTTP_HOST_REFUSED);
    if (route->text)
        return respond(connection, MHD_HTTP_OK, route->content_type, fixed(route->text));
    if (route->delay && !client->delay_ns)
        return put_off(http, route, client);
    client->delay_ns = 0;
    if (unsent_bytes(http) > MAX_UNSENT_BYTES)
        return refuse(http, connection, HTTP_BUSY);
    struct MHD_Response *response;
    tapvm_error *error = write_body(http, route, client, &response);
    client->deadline_ns = now_ns() + RESPONSE_LIMIT_NS;
    if (error)
        return fail(http, connection, error);
    return respond(connection, MHD_HTTP_OK, route->content_type, response);
}

/* The library sees the hang-up and cleans up. Returns the next deadline. */
static uint64_t hang_up_on_the_slow(struct http *http, uint64_t time_ns)
{
    uint64_t next_ns = NO_DEADLINE;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        struct client *client = &http->clients[i];
        if (!client->connection)
            continue;
        if (client->deadline_ns <= time_ns && !client->is_suspended) {
            const union MHD_ConnectionInfo *info =
                MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
            shutdown(info->connect_fd, SHUT_RDWR);
            client->deadline_ns = NO_DEADLINE;
            http->error_counts[HTTP_TIMED_OUT]++;
        }
        next_ns = MIN(next_ns, client->deadline_ns);
    }
    return next_ns;
}

static void resume_until(struct http *http, uint64_t time_ns)
{
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        struct client *client = &http->clients[i];
        if (client->is_suspended && client->deadline_ns <= time_ns) {
            client->is_suspended = false;
            client->deadline_ns = now_ns() + RESPONSE_LIMIT_NS;
            MHD_resume_connection(client->connection);
        }
    }
}

static tapvm_error *run(void *context)
{
    struct http *http = context;
    uint64_t start_ns = now_ns();
    resume_until(http, start_ns);
    MHD_run(http->daemon);
    /* Only a second run reads from new clients, and watches the listener again if there is room. */
    MHD_run(http->daemon);
    uint64_t next_ns = hang_up_on_the_slow(http, start_ns);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (MHD_get_timeout(http->daemon, &wait_ms) == MHD_YES)
        next_ns = MIN(next_ns, now_ns() + wait_ms * NS_PER_MS);
    timer_set(&http->timer, next_ns);
    return NULL;
}

tapvm_error *http_open(struct loop *loop, struct address *address, const struct hosts *hosts,
                       const struct http_route *routes, void *context, struct http **http)
{
    struct http *new = *http = malloc(sizeof *new);
    if (!new)
        return error_out_of_memory();
    *new = (struct http){.routes = routes, .context = context, .watch = {run, new}};
    if (address_is_loopback(address) || hosts->count > 0)
        new->hosts = hosts;
    tapvm_error *error = timer_open(&new->timer, loop, &new->watch);
    if (!error)
        error = address_listen(address, &new->listener);
    if (error)
        return error;
    // clang-format off
    new->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME,
                                   0, NULL, NULL, answer, new,
                                   MHD_OPTION_LISTEN_SOCKET, new->listener,
                                   MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                                   MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_BYTES,
                                   MHD_OPTION_NOTIFY_CONNECTION, note_connection, new,
                                   MHD_OPTION_END);
    // clang-format on
    if (!new->daemon)
        return error_from_errno("cannot start the HTTP server");
    return loop_watch(loop, MHD_get_daemon_info(new->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                      &new->watch);
}

uint64_t http_error_count(const struct http *http, enum http_error error)
{
    return http->error_counts[error];
}

uint64_t http_longest_delay_ns(const struct http *http)
{
    uint64_t longest_ns = 0;
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        longest_ns = MAX(longest_ns, http->clients[i].delay_ns);
    return longest_ns;
}

void http_close(struct http *http)
{
    if (!http)
        return;
    if (http->daemon) {
        /* Frees the port at once, though the child that finishes detaching holds a copy. */
        shutdown(http->listener, SHUT_RDWR);
        resume_until(http, NO_DEADLINE);
        MHD_stop_daemon(http->daemon);
    }
    timer_close(&http->timer);
    free(http);
}
