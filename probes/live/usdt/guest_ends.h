/* Fires guest__exit and guest__backtrace. They need nothing in the guest's code, and so no feed. */
#ifndef PROBES_LIVE_USDT_GUEST_ENDS_H
#define PROBES_LIVE_USDT_GUEST_ENDS_H

#include <tapvm/runtime.h>

/* While they have no tracer, this is two loads. */
void guest_end_fire(const tapvm_guest_end *end);

#endif
