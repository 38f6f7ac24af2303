/* The requests `goroutines` and `unwind`. */
#ifndef PROBES_LIVE_REQUESTS_GOROUTINE_REQUESTS_H
#define PROBES_LIVE_REQUESTS_GOROUTINE_REQUESTS_H

#include "probes/live/requests/request.h"

tapvm_error *answer_goroutines(struct call *call);
tapvm_error *answer_unwind(struct call *call);

/* Frees the snapshot whose pages the session was reading, if there is one. */
void goroutine_pages_drop(const void *session);

#endif
