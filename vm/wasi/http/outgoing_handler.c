/* wasi:http/outgoing-handler: judges where a request would go, before anything is looked up. */
#include "vm/wasi/http/http_transfer.h"
#include "vm/wasi/http/libcurl.h"
#include "vm/wasi/preview2/network_access.h"

#include <arpa/inet.h>
#include <strings.h>

#define MOST_PORT_DIGITS 5

static bool is_address(int family, const char *text)
{
    struct in6_addr address;
    return inet_pton(family, text, &address) == 1;
}

static bool read_port(const char *text, uint16_t *port)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long number = digits <= MOST_PORT_DIGITS ? strtoul(text, NULL, 10) : 0;
    *port = (uint16_t)number;
    return !text[digits] && number > 0 && number <= UINT16_MAX;
}

/* libcurl gets a URL that is written from the result, so it cannot read one differently. */
static bool find_destination(const struct http_message *request, struct destination *destination)
{
    destination->has_tls = !request->scheme || strcasecmp(request->scheme, "https") == 0;
    destination->port = destination->has_tls ? 443 : 80;
    if (!request->authority || !(destination->has_tls || strcasecmp(request->scheme, "http") == 0))
        return false;
    bool has_brackets = *request->authority == '[';
    const char *host = request->authority + has_brackets;
    size_t size = strcspn(host, has_brackets ? "]" : ":");
    if (size >= sizeof destination->host || (has_brackets && !host[size]))
        return false;
    snprintf(destination->host, sizeof destination->host, "%.*s", (int)size, host);
    const char *rest = host + size + has_brackets;
    if (*rest && (*rest != ':' || !read_port(rest + 1, &destination->port)))
        return false;
    snprintf(destination->text, sizeof destination->text, has_brackets ? "[%s]:%u" : "%s:%u",
             destination->host, destination->port);
    return has_brackets
               ? is_address(AF_INET6, destination->host)
               : is_address(AF_INET, destination->host) || network_is_name(destination->host);
}

static tapvm_error *refuse(struct component_call *call, enum http_failure failure)
{
    return call_return(call, WIT_ERR(http_failure_value(failure)));
}

static tapvm_error *send_request(struct component_call *call, struct http_message *request,
                                 const struct request_options *options)
{
    struct wasi_guest *guest = call->context;
    struct destination destination;
    if (!find_destination(request, &destination))
        return refuse(call, HTTP_ERROR_URI_INVALID);
    const char *target = request->target;
    if (target && *target && *target != '/' && strcmp(target, "*") != 0)
        return refuse(call, HTTP_ERROR_URI_INVALID);
    if (strcmp(request->method, "CONNECT") == 0)
        return refuse(call, HTTP_ERROR_METHOD_INVALID);
    if (!network_allows_host(&guest->wasi->network, destination.host, destination.port)) {
        access_refuse_name(guest, destination.text);
        return refuse(call, HTTP_ERROR_DENIED);
    }
    if (guest->transfer_count == MOST_TRANSFERS || !wasi_guest_may_open(guest))
        return refuse(call, HTTP_ERROR_CONNECTION_LIMIT);
    if (!libcurl_open())
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "outgoing HTTP needs " LIBCURL_FILE ", which is not installed");
    struct http_message *response = message_new(fields_new(guest));
    void *future = response && transfer_start(request, &destination, options, response)
                       ? future_response_new(response)
                       : NULL;
    message_release(response);
    return future ? call_return(call, WIT_OK(WIT_OBJECT(future)))
                  : refuse(call, HTTP_ERROR_INTERNAL);
}

static tapvm_error *handle(struct component_call *call, const struct wit_value *in)
{
    struct http_message *request = in[0].object;
    struct request_options *options = in[1].tag ? in[1].payload->object : NULL;
    /* Transfers that the guest has given up make room. */
    message_drive(request);
    tapvm_error *error = send_request(call, request, options ?: &(struct request_options){0});
    if (!request->is_sent)
        body_fail(request, HTTP_ERROR_TERMINATED);
    else if (request->state == BODY_FINISHED)
        message_drive(request);
    message_release(request);
    free(options);
    return error;
}

const struct host_interface wasi_outgoing_handler_interface = {
    .name = "wasi:http/outgoing-handler@0.2",
    .methods = HOST_METHODS({"handle",
                             "outgoing-request, option<request-options>"
                             " -> result<future-incoming-response, error-code>",
                             handle}),
};
