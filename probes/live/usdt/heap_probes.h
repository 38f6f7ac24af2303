/* Fires gc__done and the gc__allocation probes. */
#ifndef PROBES_LIVE_USDT_HEAP_PROBES_H
#define PROBES_LIVE_USDT_HEAP_PROBES_H

#include <tapvm/runtime.h>

/* Whether a probe for any of these tapvm_events is attached. */
bool heap_probes_have_tracer(unsigned events);

void heap_probes_fire_collection(const tapvm_collection *collection);
void heap_probes_fire_allocation(const tapvm_allocation *allocation);

#endif
