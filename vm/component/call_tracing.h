/* What tracers see of the calls that leave a component instance. */
#ifndef VM_COMPONENT_CALL_TRACING_H
#define VM_COMPONENT_CALL_TRACING_H

#include "vm/runtime/host_call.h"

/* For canonical_function. It changes nothing in the guest. */
extern const struct host_lifter canonical_lifter;

#endif
