/* Lists the code of a unit whose format no tracer knows. */
#ifndef PROBES_LIVE_REQUESTS_LISTING_REQUESTS_H
#define PROBES_LIVE_REQUESTS_LISTING_REQUESTS_H

#include "probes/live/requests/request.h"

tapvm_error *answer_listing(struct call *call);

#endif
