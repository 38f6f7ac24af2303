/* A read-only HTTP server on tapstat's event loop. */
#ifndef BPF_TAPSTAT_SERVE_HTTP_H
#define BPF_TAPSTAT_SERVE_HTTP_H

#include "bpf/tapstat/loop.h"
#include "probes/support/address.h"

#include <stdio.h>

struct http_route {
    const char *path;
    const char *content_type;
    /* A fixed text, or else a function that writes the body. Its error becomes a 500. */
    const char *text;
    tapvm_error *(*write)(void *context, FILE *body);
};

struct http;

/* `routes` ends with a zeroed row. Stores the port in `address`. Close *http in any case. */
tapvm_error *http_open(struct loop *loop, struct address *address, const struct http_route *routes,
                       void *context, struct http **http);
/* Accepts NULL. */
void http_close(struct http *http);

#endif
