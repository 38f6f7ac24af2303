/* Turns what a tracer hears into the arguments of the USDT probes. */
#ifndef PROBES_LIVE_USDT_EVENTS_H
#define PROBES_LIVE_USDT_EVENTS_H

#include "probes/live/usdt/usdt_sites.h"

#include <tapvm/tracer.h>

/*
 * A tracer that each engine has while any of `probes` is attached. Probes that need different
 * instrumentation have different feeds, so that none pays for another or disturbs it. The
 * tracer is named after the probe that it is attached for.
 */
struct feed {
    usdt_set probes;
    tapvm_tracer_options options; /* only the callbacks */
    unsigned habits;              /* each a tracer_habit */
};

extern const struct feed FEEDS[];
extern const size_t FEED_COUNT;

#define COUNT_PROBES                                                                               \
    (USDT_BIT(instruction__count) | USDT_BIT(function__count) | USDT_BIT(block__count))

/* Which of COUNT_PROBES fire for the counts that are collected from now on. */
void events_send_counts_to(usdt_set probes);
usdt_set events_count_receivers(void);

/* instruction__enter when `selections` is 0, else selected__instruction__enter. */
void events_fire_instruction(const tapvm_frame *frame, uint64_t selections);

/* The first result's bits, with an i32 sign-extended, or 0. */
uint64_t hostcall_result(const tapvm_hostcall *call);

#endif
