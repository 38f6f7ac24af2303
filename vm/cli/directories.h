/* Gives a guest the directories of --dir, under the names that its language will look for. */
#ifndef VM_CLI_DIRECTORIES_H
#define VM_CLI_DIRECTORIES_H

#include "vm/cli/run_settings.h"

#include <tapvm/wasi.h>

/* It may set PWD, so it comes before the user's variables. */
tapvm_error *directories_grant(tapvm_wasi *wasi, const struct run_settings *settings);

#endif
