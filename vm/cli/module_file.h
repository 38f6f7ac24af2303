/* The module that a command line names: a file, or "-" for standard input. */
#ifndef VM_CLI_MODULE_FILE_H
#define VM_CLI_MODULE_FILE_H

#include "vm/module/wasm_module.h"

#include <tapvm/tapvm.h>

bool module_file_is_stdin(const char *path);

/* The base name, or "stdin". */
const char *module_file_name(const char *path);

tapvm_error *module_file_load(tapvm_engine *engine, const char *path, tapvm_module **module);
/* For a listing, which needs no engine. */
tapvm_error *module_file_decode(const char *path, struct wasm_module **module);

#endif
