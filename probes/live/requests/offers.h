/* What a language lets tracers see, by the names that the request `describe` gives. */
#ifndef PROBES_LIVE_REQUESTS_OFFERS_H
#define PROBES_LIVE_REQUESTS_OFFERS_H

#include <jansson.h>
#include <tapvm/code.h>

/* A list of strings. NULL without memory. */
json_t *offers_of(const tapvm_instrumenter *instrumenter);

#endif
