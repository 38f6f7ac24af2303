/* Runs the probers on a unit that is loading. */
#ifndef PROBES_CORE_PROBER_H
#define PROBES_CORE_PROBER_H

#include <tapvm/code.h>

/* With no lock held. Stops at the first error. */
tapvm_error *probers_visit_new_unit(tapvm_unit *unit);

/* Likewise for one new or changed function, by the probers up to the serial `newest`. */
tapvm_error *probers_visit_function(tapvm_function *function, uint64_t newest);

#endif
