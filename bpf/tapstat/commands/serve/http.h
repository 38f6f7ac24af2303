/* A read-only HTTP server on tapstat's event loop. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_HTTP_H
#define BPF_TAPSTAT_COMMANDS_SERVE_HTTP_H

#include "bpf/tapstat/commands/serve/hosts.h"
#include "bpf/tapstat/os/loop.h"
#include "probes/command/address.h"

#include <stdio.h>

struct http_request;

/* A value from the query string, decoded. NULL if it is not there, and "" for a bare name. */
const char *http_argument(const struct http_request *request, const char *name);

/* A usage error from a route's function becomes a 400 with its text, and any other a 500. */
struct http_route {
    const char *path;
    const char *content_type;
    /* A fixed text, or else a function that writes the body. */
    const char *text;
    tapvm_error *(*write)(void *context, const struct http_request *request, FILE *body);
    /* How long to wait before `write`, while other clients are served. May be NULL. */
    tapvm_error *(*delay)(void *context, const struct http_request *request, uint64_t *delay_ns);
    bool is_for_any_host; /* as a fixed text always is, since it reveals nothing */
};

/* Why a client did not get the route that it asked for. */
enum http_error {
    HTTP_HOST_REFUSED,
    HTTP_BUSY,
    HTTP_FAILED,
    HTTP_TIMED_OUT,
    HTTP_ERROR_COUNT,
};

struct http;

/*
 * `routes` ends with a zeroed row. The Host header is checked on loopback, and wherever `hosts` has
 * names. Both are borrowed. Stores the port in `address`. Close *http in any case.
 */
tapvm_error *http_open(struct loop *loop, struct address *address, const struct hosts *hosts,
                       const struct http_route *routes, void *context, struct http **http);
uint64_t http_error_count(const struct http *http, enum http_error error);
/* The longest delay of any request that is still waiting; 0 if none is. */
uint64_t http_longest_delay_ns(const struct http *http);
/* Accepts NULL. */
void http_close(struct http *http);

#endif
