/* What Wasmtime's component scripts expect of their host. The specification's need none. */
#ifndef TESTS_CONFORMANCE_COMPONENT_SCRIPT_HOST_H
#define TESTS_CONFORMANCE_COMPONENT_SCRIPT_HOST_H

#include "vm/component/host_interface.h"

extern const struct host_interface *const script_host[];

#endif
