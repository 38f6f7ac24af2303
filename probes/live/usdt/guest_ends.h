/* Fires guest__exit. It needs nothing in the guest's code, and so has no feed. */
#ifndef PROBES_LIVE_USDT_GUEST_ENDS_H
#define PROBES_LIVE_USDT_GUEST_ENDS_H

#include <tapvm/wasm_runtime.h>

/* While the probe has no tracer, this is one load. */
void guest_end_fire(const tapvm_guest_end *end);

#endif
