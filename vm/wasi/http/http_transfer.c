/*
 * Drives libcurl from the guest's waits. It follows no redirect, uses no proxy and decodes no
 * content, and it gets a socket only for an address that the policy allows.
 */
#include "vm/wasi/http/http_transfer.h"

#include "probes/base/clock.h"
#include "vm/wasi/http/libcurl.h"
#include "vm/wasi/preview2/network_access.h"

#include <poll.h>
#include <sys/param.h>

#define DEFAULT_CONNECT_NS (30 * NS_PER_S)
#define DEFAULT_PATIENCE_NS (600 * NS_PER_S)
#define LONGEST_LIMIT_NS ((uint64_t)INT32_MAX * NS_PER_MS)
/* The resolver's, and one for each family of addresses. */
#define MOST_SOCKETS 8

struct http_transfer {
    struct pollable pollable;
    const struct libcurl *curl;
    struct wasi_guest *guest;
    struct http_message *request, *response;
    struct destination destination;
    struct request_options options;

    CURLM *multi; /* NULL until the guest first waits */
    CURL *easy;
    struct curl_slist *header_lines;
    struct pollfd sockets[MOST_SOCKETS];
    size_t socket_count;
    int paused;           /* CURLPAUSE_ bits */
    uint64_t progress_ns; /* when the peer or the guest last moved; 0 until it is connected */
    bool has_opened_socket, has_refused_address;
};

static uint64_t limit_ns(struct time_limit limit, uint64_t otherwise_ns)
{
    return limit.is_set ? MIN(limit.ns, LONGEST_LIMIT_NS) : otherwise_ns;
}

static curl_socket_t open_socket(void *data, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct http_transfer *transfer = data;
    const char *host = transfer->destination.host;
    if (!network_allows_peer(&transfer->guest->wasi->network, network_is_name(host) ? host : NULL,
                             &address->addr)) {
        transfer->has_refused_address = true;
        return CURL_SOCKET_BAD;
    }
    transfer->has_opened_socket = true;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int wanted, void *data, void *unused)
{
    (void)easy, (void)unused;
    struct http_transfer *transfer = data;
    for (size_t i = transfer->socket_count; i-- > 0;)
        if (transfer->sockets[i].fd == socket)
            transfer->sockets[i] = transfer->sockets[--transfer->socket_count];
    if (wanted == CURL_POLL_REMOVE || wanted == CURL_POLL_NONE)
        return 0;
    if (transfer->socket_count == MOST_SOCKETS)
        return -1;
    int events = (wanted & CURL_POLL_IN ? POLLIN : 0) | (wanted & CURL_POLL_OUT ? POLLOUT : 0);
    transfer->sockets[transfer->socket_count++] =
        (struct pollfd){.fd = socket, .events = (short)events};
    return 0;
}

static int note_connected(void *data, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    ((struct http_transfer *)data)->progress_ns = now_ns();
    return CURL_PREREQFUNC_OK;
}

/* The request */

static size_t give_body(char *buffer, size_t one, size_t size, void *data)
{
    (void)one;
    struct http_transfer *transfer = data;
    if (transfer->request->state == BODY_FAILED)
        return CURL_READFUNC_ABORT;
    transfer->progress_ns = now_ns();
    size = body_take(transfer->request, buffer, size);
    if (size || transfer->request->state == BODY_FINISHED)
        return size;
    transfer->paused |= CURLPAUSE_SEND;
    return CURL_READFUNC_PAUSE;
}

static bool add_line(const struct libcurl *curl, struct curl_slist **list, const char *line)
{
    struct curl_slist *longer = curl->slist_append(*list, line);
    if (longer)
        *list = longer;
    return longer;
}

/* To libcurl "Name:" means that it must not send its own, and "Name;" that the value is empty. */
static bool add_fields(const struct libcurl *curl, struct curl_slist **list,
                       const struct http_fields *fields)
{
    bool is_whole = true;
    for (struct http_field field = {0}; is_whole && fields_next(fields, &field);) {
        const char *value = field.value + strspn(field.value, " \t");
        char *line;
        if (asprintf(&line, "%s%s%s", field.name, *value ? ": " : ";", value) < 0)
            return false;
        is_whole = add_line(curl, list, line);
        free(line);
    }
    return is_whole;
}

static int give_trailers(struct curl_slist **list, void *data)
{
    const struct http_transfer *transfer = data;
    const struct http_fields *trailers = transfer->request->trailers;
    return !trailers || add_fields(transfer->curl, list, trailers) ? CURL_TRAILERFUNC_OK
                                                                   : CURL_TRAILERFUNC_ABORT;
}

/* The response */

static void end_head(struct http_transfer *transfer)
{
    long status = 0;
    transfer->curl->easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    struct http_message *response = transfer->response;
    if (status >= 200)
        response->status = (uint16_t)status;
    else
        response->headers->text.count = response->headers->count = 0;
}

static void take_field(struct http_transfer *transfer, const char *line, size_t size)
{
    struct http_message *response = transfer->response;
    const char *colon = memchr(line, ':', size), *value = colon ? colon + 1 : line;
    while (value < line + size && (*value == ' ' || *value == '\t'))
        value++;
    size_t name_size = colon ? (size_t)(colon - line) : 0;
    size_t value_size = size - (size_t)(value - line);
    if (response->status && !response->trailers)
        response->trailers = fields_new(transfer->guest);
    struct http_fields *fields = response->status ? response->trailers : response->headers;
    if (!http_is_token(line, name_size) || !http_is_field_value(value, value_size))
        body_fail(response, HTTP_ERROR_PROTOCOL);
    else if (!fields || !fields_receive(fields, line, name_size, value, value_size))
        body_fail(response, response->status ? HTTP_ERROR_RESPONSE_TRAILERS_SIZE
                                             : HTTP_ERROR_RESPONSE_HEADERS_SIZE);
}

static size_t take_line(char *line, size_t one, size_t size, void *data)
{
    (void)one;
    struct http_transfer *transfer = data;
    size_t kept = size;
    while (kept && line[kept - 1] && strchr(" \t\r\n", line[kept - 1]))
        kept--;
    if (!kept && !transfer->response->status)
        end_head(transfer);
    else if (kept && strncmp(line, "HTTP/", MIN(kept, strlen("HTTP/"))) != 0)
        take_field(transfer, line, kept);
    if (transfer->response->status)
        transfer->progress_ns = now_ns();
    return transfer->response->state == BODY_OPEN ? size : 0;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *data)
{
    (void)one;
    struct http_transfer *transfer = data;
    transfer->progress_ns = now_ns();
    if (body_pending_bytes(transfer->response) >= BODY_WINDOW_BYTES) {
        transfer->paused |= CURLPAUSE_RECV;
        return CURL_WRITEFUNC_PAUSE;
    }
    if (!transfer->response->status)
        body_fail(transfer->response, HTTP_ERROR_PROTOCOL);
    body_put(transfer->response, bytes, size);
    return transfer->response->state == BODY_OPEN ? size : 0;
}

static enum http_failure failure_to_connect(const struct http_transfer *transfer)
{
    if (transfer->has_refused_address && !transfer->has_opened_socket) {
        access_refuse_name(transfer->guest, transfer->destination.text);
        return HTTP_ERROR_IP_PROHIBITED;
    }
    long error = 0;
    transfer->curl->easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &error);
    return error == ENETUNREACH || error == EHOSTUNREACH ? HTTP_ERROR_IP_UNROUTABLE
                                                         : HTTP_ERROR_REFUSED;
}

static enum http_failure failure_for(const struct http_transfer *transfer, CURLcode code)
{
    switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
        return HTTP_ERROR_DNS;
    case CURLE_COULDNT_CONNECT:
        return failure_to_connect(transfer);
    case CURLE_OPERATION_TIMEDOUT:
        return HTTP_ERROR_CONNECT_TIMEOUT;
    case CURLE_PEER_FAILED_VERIFICATION:
        return HTTP_ERROR_TLS_CERTIFICATE;
    case CURLE_SSL_CONNECT_ERROR:
        return HTTP_ERROR_TLS_PROTOCOL;
    case CURLE_SSL_CACERT_BADFILE:
        return HTTP_ERROR_CONFIGURATION;
    case CURLE_URL_MALFORMAT:
        return HTTP_ERROR_URI_INVALID;
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return HTTP_ERROR_TERMINATED;
    case CURLE_OK:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
        return HTTP_ERROR_INCOMPLETE;
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_UNSUPPORTED_PROTOCOL:
        return HTTP_ERROR_PROTOCOL;
    default:
        return HTTP_ERROR_INTERNAL;
    }
}

/* Driving */

#define SET(option, value)                                                                         \
    (transfer->curl->easy_setopt(transfer->easy, CURLOPT_##option, value) == CURLE_OK)
#define SET_CALLBACK(option, function)                                                             \
    (SET(option##FUNCTION, function) && SET(option##DATA, transfer))

static bool set_connection(struct http_transfer *transfer)
{
    char url[sizeof "https://" + sizeof transfer->destination.text];
    snprintf(url, sizeof url, "http%s://%s", transfer->destination.has_tls ? "s" : "",
             transfer->destination.text);
    const char *authorities = secure_getenv("SSL_CERT_FILE");
    uint64_t connect_ns = limit_ns(transfer->options.connect, DEFAULT_CONNECT_NS);
    /* Without this, giving up would wait for the resolver's thread. */
    (void)SET(QUICK_EXIT, 1L);
    return SET(URL, url) && SET(PROXY, "") && SET(FOLLOWLOCATION, 0L) && SET(NOSIGNAL, 1L) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(CONNECTTIMEOUT_MS, (long)MAX(connect_ns / NS_PER_MS, 1)) &&
           (!authorities || !*authorities || SET(CAINFO, authorities)) &&
           SET_CALLBACK(OPENSOCKET, open_socket) && SET_CALLBACK(PREREQ, note_connected) &&
           SET_CALLBACK(HEADER, take_line) && SET_CALLBACK(WRITE, take_body);
}

static bool set_request(struct http_transfer *transfer)
{
    const struct libcurl *curl = transfer->curl;
    const struct http_message *request = transfer->request;
    const char *method = request->method;
    uint64_t length = request->declared_length;
    if (request->state == BODY_FINISHED && !request->trailers)
        length = request->written_bytes;
    bool is_head = strcmp(method, "HEAD") == 0;
    bool has_body = length != 0 || strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0 ||
                    strcmp(method, "PATCH") == 0;
    return SET(CUSTOMREQUEST, method) &&
           SET(REQUEST_TARGET, request->target && *request->target ? request->target : "/") &&
           (is_head ? SET(NOBODY, 1L) : SET(UPLOAD, (long)has_body)) &&
           SET(INFILESIZE_LARGE, (curl_off_t)length) && SET_CALLBACK(READ, give_body) &&
           SET_CALLBACK(TRAILER, give_trailers) &&
           add_fields(curl, &transfer->header_lines, request->headers) &&
           add_line(curl, &transfer->header_lines, "Accept:") &&
           add_line(curl, &transfer->header_lines, "Expect:") &&
           SET(HTTPHEADER, transfer->header_lines);
}

/* This is left until the guest waits, since by then a short body is whole and has a length. */
static bool begin(struct http_transfer *transfer)
{
    const struct libcurl *curl = transfer->curl;
    transfer->multi = curl->multi_init();
    transfer->easy = curl->easy_init();
    return transfer->multi && transfer->easy && set_connection(transfer) && set_request(transfer) &&
           curl->multi_setopt(transfer->multi, CURLMOPT_SOCKETFUNCTION, watch_socket) == CURLM_OK &&
           curl->multi_setopt(transfer->multi, CURLMOPT_SOCKETDATA, transfer) == CURLM_OK &&
           curl->multi_add_handle(transfer->multi, transfer->easy) == CURLM_OK;
}

static bool resume(struct http_transfer *transfer)
{
    int was_paused = transfer->paused;
    if (body_pending_bytes(transfer->request) || transfer->request->state != BODY_OPEN)
        transfer->paused &= ~CURLPAUSE_SEND;
    if (body_pending_bytes(transfer->response) < BODY_WINDOW_BYTES)
        transfer->paused &= ~CURLPAUSE_RECV;
    if (transfer->paused == was_paused)
        return true;
    transfer->progress_ns = now_ns();
    return transfer->curl->easy_pause(transfer->easy, transfer->paused) == CURLE_OK;
}

static void advance(struct http_transfer *transfer)
{
    const struct libcurl *curl = transfer->curl;
    bool is_fine = transfer->multi ? resume(transfer) : begin(transfer);
    struct pollfd sockets[MOST_SOCKETS + 1] = {{.fd = CURL_SOCKET_TIMEOUT}};
    memcpy(sockets + 1, transfer->sockets, sizeof transfer->sockets);
    int ignored;
    for (size_t i = 0, count = transfer->socket_count + 1; is_fine && i < count; i++)
        is_fine =
            curl->multi_socket_action(transfer->multi, sockets[i].fd, 0, &ignored) == CURLM_OK;
    const CURLMsg *end = is_fine ? curl->multi_info_read(transfer->multi, &ignored) : NULL;
    if (!is_fine)
        body_fail(transfer->response, HTTP_ERROR_INTERNAL);
    else if (end && end->data.result == CURLE_OK && transfer->response->status)
        body_finish(transfer->response);
    else if (end)
        body_fail(transfer->response, failure_for(transfer, end->data.result));
}

static void wait_for_peer(struct http_transfer *transfer, struct wait_set *set)
{
    for (size_t i = 0; i < transfer->socket_count; i++)
        wait_for_descriptor(set, transfer->sockets[i].fd, transfer->sockets[i].events);
    long delay_ms = -1;
    transfer->curl->multi_timeout(transfer->multi, &delay_ms);
    if (delay_ms >= 0)
        wait_for_time(set, now_ns() + (uint64_t)delay_ms * NS_PER_MS);
    if (!transfer->progress_ns || transfer->paused)
        return;
    const struct request_options *options = &transfer->options;
    struct time_limit limit =
        transfer->response->status ? options->between_bytes : options->first_byte;
    if (wait_for_time(set, transfer->progress_ns + limit_ns(limit, DEFAULT_PATIENCE_NS)))
        body_fail(transfer->response, HTTP_ERROR_READ_TIMEOUT);
}

static bool is_over(struct pollable *pollable, struct wait_set *set)
{
    struct http_transfer *transfer = (struct http_transfer *)pollable;
    struct http_message *request = transfer->request, *response = transfer->response;
    bool is_uploading = request->state == BODY_OPEN || body_pending_bytes(request);
    if (!message_is_held_by_guest(response) && !(response->status && is_uploading))
        return true;
    if (!message_is_held_by_guest(response))
        body_discard(response);
    if (request->state == BODY_FAILED)
        body_fail(response, (enum http_failure)request->stream.error.code);
    if (response->state == BODY_OPEN)
        advance(transfer);
    if (response->state == BODY_OPEN)
        wait_for_peer(transfer, set);
    return response->state != BODY_OPEN;
}

static void transfer_free(struct pollable *pollable)
{
    struct http_transfer *transfer = (struct http_transfer *)pollable;
    const struct libcurl *curl = transfer->curl;
    if (transfer->multi && transfer->easy)
        curl->multi_remove_handle(transfer->multi, transfer->easy);
    curl->easy_cleanup(transfer->easy);
    curl->multi_cleanup(transfer->multi);
    curl->slist_free_all(transfer->header_lines);
    struct http_message *request = transfer->request, *response = transfer->response;
    if (response->state == BODY_FAILED)
        body_fail(request, (enum http_failure)response->stream.error.code);
    else if (request->written_bytes && request->written_bytes != request->declared_length)
        body_fail(request, HTTP_ERROR_TERMINATED);
    body_discard(request);
    message_release(request);
    message_release(response);
    transfer->guest->transfer_count--;
    transfer->guest->descriptor_count--;
    free(transfer);
}

bool transfer_start(struct http_message *request, const struct destination *destination,
                    const struct request_options *options, struct http_message *response)
{
    static const struct pollable_class class = {.is_ready = is_over, .free = transfer_free};
    struct wasi_guest *guest = request->headers->guest;
    struct http_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return false;
    *transfer = (struct http_transfer){.pollable = {.class = &class, .references = 1},
                                       .curl = libcurl_open(),
                                       .guest = guest,
                                       .request = message_retain(request),
                                       .response = message_retain(response),
                                       .destination = *destination,
                                       .options = *options};
    guest->transfer_count++;
    guest->descriptor_count++;
    message_send(request);
    bool has_started = pollable_run_in_background(guest, &transfer->pollable);
    pollable_release(&transfer->pollable);
    return has_started;
}
