/* What `tapvm run` calls in a component: wasi:cli/run, or the export that --invoke names. */
#ifndef VM_CLI_COMPONENT_ENTRY_H
#define VM_CLI_COMPONENT_ENTRY_H

#include "vm/cli/run_settings.h"
#include "vm/component/component.h"

struct component_entry;

/* Finds the export and reads its arguments, so that a mistake shows before any guest code runs. */
tapvm_error *component_entry_prepare(const struct run_settings *settings,
                                     const tapvm_component *component,
                                     struct component_entry **entry);
/* Accepts NULL. */
void component_entry_free(struct component_entry *entry);

/* Makes an instance, calls it, and frees it. */
tapvm_error *component_entry_call(struct component_entry *entry, tapvm_store *store,
                                  tapvm_wasi *wasi);

/* After a call that succeeded, on standard output. */
tapvm_error *component_entry_print_result(const struct component_entry *entry);

#endif
