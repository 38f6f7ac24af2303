/* Collection of the block counters. */
#ifndef PROBES_CORE_COUNTERS_H
#define PROBES_CORE_COUNTERS_H

#include <tapvm/code.h>

/* While `collecting`, without the other lock. Counts that no tracer wants are dropped. */
void counters_collect_all(tapvm_instrumenter *instrumenter);

/* Likewise, around the relisting of a function. The second drops what its new counters hold. */
void counters_collect_function(tapvm_function *function);
void counters_restart_function(tapvm_function *function);

/* With no lock held, before the unit is unloaded: delivers and frees what counters have left. */
void counters_forget_unit(tapvm_unit *unit);

#endif
