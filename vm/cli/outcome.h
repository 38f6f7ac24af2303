/* Shows how a command of tapvm ended, with any backtrace, and picks the exit status. */
#ifndef VM_CLI_OUTCOME_H
#define VM_CLI_OUTCOME_H

#include "probes/command/message.h"
#include "vm/module/wasm_module.h"

#include <stdlib.h>

#define STATUS_TRAP 134

/* Says and frees an error, with its backtrace, and returns the exit status for it; 0 for NULL. */
int conclude(tapvm_error *error);

/* The backtrace alone. */
void show_backtrace(const tapvm_error *error);

/* One warning for all the faults found so far in its debug tables, or NULL. */
tapvm_error *source_warnings(const struct wasm_module *module);

#endif
