/* Gives the guest of `tapvm run` its streams, arguments, variables, directories and listeners. */
#ifndef VM_CLI_GRANTS_H
#define VM_CLI_GRANTS_H

#include "vm/cli/run_settings.h"

#include <tapvm/wasi.h>

tapvm_error *grants_apply(tapvm_wasi *wasi, const struct run_settings *settings);

#endif
