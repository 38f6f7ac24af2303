/* The in-process reports of `tapvm run`: the shipped tools, and the file that they share. */
#ifndef VM_CLI_REPORTS_H
#define VM_CLI_REPORTS_H

#include "vm/cli/run_settings.h"
#include "vm/module/wasm_module.h"

struct reports;

/*
 * Attaches the tools and warns of a filter that matches nothing in the module. Gives NULL, which
 * the rest accept, when no report is wanted. Nothing is written yet.
 */
tapvm_error *reports_open(const struct run_settings *settings, tapvm_engine *engine,
                          tapvm_module *const *modules, struct reports **reports);

/* The guest has begun: an old file's contents are dropped. */
void reports_start(struct reports *reports);

/* Writes what is left and frees the reports. Without reports_start, a file stays as it was. */
tapvm_error *reports_close(struct reports *reports);

#endif
