/* Lists all the goroutines of a store at one moment. */
#ifndef VM_RUNTIME_GO_CENSUS_H
#define VM_RUNTIME_GO_CENSUS_H

#include "vm/state/store.h"

#include <tapvm/wasm_runtime.h>

/* With the engine's lock held, and a store that has a Go runtime at rest. NULL without memory. */
tapvm_goroutines *go_census_take(tapvm_store *store);

#endif
