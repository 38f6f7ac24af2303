/*
 * Components: load one, and run it with WASI 0.2.
 *
 * A component may be shared by any threads, and each may run it in a store of its own.
 */
#ifndef TAPVM_COMPONENT_H
#define TAPVM_COMPONENT_H

#include <tapvm/wasi.h>

typedef struct tapvm_component tapvm_component;

/*
 * Both validate a private copy, and check its imports against WASI 0.2. The name and the labels go
 * to its core modules. `options` may be NULL.
 */
TAPVM_API tapvm_error *tapvm_component_parse(tapvm_engine *engine, const void *bytes, size_t size,
                                             const tapvm_module_options *options,
                                             tapvm_component **component);
TAPVM_API tapvm_error *tapvm_component_load(tapvm_engine *engine, const char *path,
                                            const tapvm_module_options *options,
                                            tapvm_component **component);
/* Accepts NULL. Never during a run. Free a component before its engine. */
TAPVM_API void tapvm_component_free(tapvm_component *component);

/*
 * Makes an instance, calls its `wasi:cli/run`, and closes what it left open. A guest that exits, or
 * whose `run` fails, gives a TAPVM_ERROR_EXIT. The instance's memory stays until the store is
 * freed, so use a new store for each run. `wasi` needs no tapvm_wasi_define.
 */
TAPVM_API tapvm_error *tapvm_component_run(const tapvm_component *component, tapvm_store *store,
                                           tapvm_wasi *wasi);

#endif
