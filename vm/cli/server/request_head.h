/* Turns what libmicrohttpd has parsed into a guest's request, unless it is too large or unclear. */
#ifndef VM_CLI_SERVER_REQUEST_HEAD_H
#define VM_CLI_SERVER_REQUEST_HEAD_H

#include "vm/cli/server/libmicrohttpd.h"
#include "vm/wasi/http/http_message.h"

/* Of the request line and the headers together, as on the wire. */
#define MOST_HEAD_BYTES (16 << 10)
#define MOST_HEADERS 128

/* These return 0, or the status with which to refuse the request. */
unsigned request_read_target(struct http_message *request, const char *target);
/* `own_authority` serves for HTTP/1.0, which needs no Host. */
unsigned request_read_head(struct http_message *request, struct MHD_Connection *connection,
                           const char *method, const char *version, const char *own_authority);
unsigned request_read_trailers(struct http_message *request, struct MHD_Connection *connection);

#endif
