/* The interfaces of wasi:http. https://github.com/WebAssembly/WASI/tree/v0.2.12 */
#ifndef VM_WASI_HTTP_WASI_HTTP_H
#define VM_WASI_HTTP_WASI_HTTP_H

#include "vm/wasi/http/http_message.h"
#include "vm/wasi/preview2/interfaces.h"

extern const struct host_interface wasi_http_types_interface, wasi_outgoing_handler_interface;

/* The object of `response-outparam`. The server owns it, and any reference in it. */
struct response_outparam {
    struct http_message *response;
    const char *failure; /* the name of the error that the guest gave in its place */
};

/* The object of `request-options`, from malloc. */
struct request_options {
    struct time_limit {
        bool is_set;
        uint64_t ns;
    } connect, first_byte, between_bytes;
};

/* The object of `future-incoming-response`, with a new reference. NULL without memory. */
void *future_response_new(struct http_message *response);

struct wit_value http_failure_value(enum http_failure failure);

/* A host and perhaps a port, with no user. `text` ends with a NUL. */
bool http_is_authority(const char *text, size_t size);

#endif
