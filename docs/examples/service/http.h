/* Just enough HTTP/1.1 to answer GET requests on a connection that stays open. */
#ifndef SERVICE_HTTP_H
#define SERVICE_HTTP_H

#include "report.h"

#include <stdbool.h>

#define REQUEST_MAX_BYTES 8192

struct exchange {
    char input[REQUEST_MAX_BYTES];
    size_t input_size;
    char output[REPORT_MAX_BYTES + 256];
    size_t output_size;
    bool is_last; /* the connection closes after this output */
};

/* Moves the first request out of `input`, and its answer into `output`. False if none is whole. */
bool handle_request(struct exchange *exchange);

#endif
