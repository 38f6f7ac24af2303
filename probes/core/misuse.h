/* A language's breaches of the rules of <tapvm/language.h>, after which its counts are withheld. */
#ifndef PROBES_CORE_MISUSE_H
#define PROBES_CORE_MISUSE_H

#include "probes/core/listing.h"

/* Any thread. Takes over the error, and keeps the first. */
void misuse_note(tapvm_instrumenter *instrumenter, tapvm_error *error);

/* Once a listing is the function's: notes whose its counters are. */
void misuse_claim_counters(tapvm_function *function, const struct listing *listing);

/* While `collecting`: each counter that has risen must be one of an announced function. */
void misuse_check_counters(tapvm_unit *unit, const uint64_t *raised);

#endif
