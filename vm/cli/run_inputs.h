/* Keeps the report of `tapvm run` from replacing what the run reads. */
#ifndef VM_CLI_RUN_INPUTS_H
#define VM_CLI_RUN_INPUTS_H

#include "vm/cli/run_settings.h"

/* Fails if -o names a module, standard input, or a file among the guest's arguments. */
tapvm_error *run_inputs_protect(const struct run_settings *settings);
/* The same for --coredump, which may replace an earlier dump. */
tapvm_error *run_inputs_protect_from_core(const struct run_settings *settings);

#endif
