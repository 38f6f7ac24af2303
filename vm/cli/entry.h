/* What `tapvm run` calls in a module: `_start`, or the export that --invoke names. */
#ifndef VM_CLI_ENTRY_H
#define VM_CLI_ENTRY_H

#include "vm/cli/run_settings.h"
#include "vm/module/wasm_module.h"

struct entry {
    const char *name;          /* NULL when the module's start function is all there is to run */
    bool initializes;          /* a reactor's `_initialize` comes first */
    tapvm_signature signature; /* its types last only as long as the module */
    tapvm_value *values;       /* the arguments, then the results; the owner frees them */
};

/* Finds the export and reads its arguments, so that a mistake shows before any guest code runs. */
tapvm_error *entry_prepare(const struct run_settings *settings, const struct wasm_module *module,
                           struct entry *entry);

tapvm_error *entry_call(struct entry *entry, tapvm_instance *instance);

/* After a call that succeeded: one a line, on standard output. */
tapvm_error *entry_print_results(const struct entry *entry);

#endif
