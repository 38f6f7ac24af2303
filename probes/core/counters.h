/* Collection of the block counters. */
#ifndef PROBES_CORE_COUNTERS_H
#define PROBES_CORE_COUNTERS_H

#include <tapvm/code.h>

/* While `collecting`, without the other lock. Counts that no tracer wants are dropped. */
void counters_collect_all(tapvm_instrumenter *instrumenter);

#endif
