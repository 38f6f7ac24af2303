/*
 * Loads, links, instantiates and calls components. All that can be settled once is settled by
 * linking. After that a component never changes, and any threads may instantiate it at once.
 */
#ifndef VM_COMPONENT_COMPONENT_H
#define VM_COMPONENT_COMPONENT_H

#include <tapvm/tapvm.h>

#include "vm/component/host_interface.h"
#include "vm/module/wasm_component.h"

typedef struct tapvm_component tapvm_component;
struct component_instance;

/* `name` serves when neither `options`, which may be NULL, nor the component itself gives one. */
tapvm_error *component_parse(tapvm_engine *engine, const char *name, const void *bytes, size_t size,
                             const tapvm_module_options *options, tapvm_component **component);
tapvm_error *component_load(tapvm_engine *engine, const char *path,
                            const tapvm_module_options *options, tapvm_component **component);
/* The second half of those, for a `wasm` that was parsed with `name`. Takes it, on failure too. */
tapvm_error *component_adopt(tapvm_engine *engine, const char *name, struct wasm_component *wasm,
                             const tapvm_module_options *options, uint64_t started_ns,
                             tapvm_component **made);
/* After its instances. Accepts NULL. */
void component_free(tapvm_component *component);

const struct wasm_component *component_wasm(const tapvm_component *component);
/* Its largest core module, which holds the program itself. NULL if it has none. */
tapvm_module *component_main_module(const tapvm_component *component);
size_t component_main_index(const struct wasm_component *wasm);
/* In the file's order, and ending with NULL. */
tapvm_module *const *component_modules(const tapvm_component *component);

/* Resolves the imports and checks their types, once. The list ends with NULL, and must last. */
tapvm_error *component_link(tapvm_component *component,
                            const struct host_interface *const *interfaces);

/*
 * After linking, finds an exported function. `interface` is like a host's: "wasi:cli/run@0.2", or
 * "" for the root. So is `signature`, which may name any host's type, or be NULL to accept all.
 */
tapvm_error *component_find_export(const tapvm_component *component, const char *interface,
                                   const char *name, const char *signature,
                                   const struct component_function **function);

/* Host functions get `context`. The store may hold other instances. */
tapvm_error *component_instantiate(const tapvm_component *component, tapvm_store *store,
                                   void *context, struct component_instance **instance);
/* Drops the host's objects that it holds. Its store must run none of its code again. Takes NULL. */
void component_instance_free(struct component_instance *instance);

/*
 * Takes over each `own` among the arguments, on failure too. `result` may be NULL; what it points
 * to lasts until the instance's next call. After a failure the instance refuses further calls.
 */
tapvm_error *component_invoke(struct component_instance *instance,
                              const struct component_function *function,
                              const struct wit_value *arguments, struct wit_value *result);

/* Tells tracers of an end that the VM has not seen, since it came after the guest's last frame. */
void component_report_end(const tapvm_component *component, tapvm_error *error);

#endif
