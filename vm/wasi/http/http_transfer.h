/* One outgoing request and its response, which libcurl carries on a connection of their own. */
#ifndef VM_WASI_HTTP_HTTP_TRANSFER_H
#define VM_WASI_HTTP_HTTP_TRANSFER_H

#include "vm/wasi/http/wasi_http.h"

/* That one guest has under way. */
#define MOST_TRANSFERS 64

struct destination {
    bool has_tls;
    uint16_t port;
    char host[MOST_NAME_BYTES + 2]; /* a name, or an address without brackets */
    char text[MOST_NAME_BYTES + 2 + sizeof "[]:65535"];
};

/*
 * After libcurl_open. The transfer goes on in the guest's background, with references of its own,
 * until it is over or the guest no longer holds the response. False without memory.
 */
bool transfer_start(struct http_message *request, const struct destination *destination,
                    const struct request_options *options, struct http_message *response);

#endif
