/* The module that a command line names: a file, or "-" for standard input. */
#ifndef VM_CLI_MODULE_FILE_H
#define VM_CLI_MODULE_FILE_H

#include "vm/module/wasm_component.h"
#include "vm/symbols/aside/symbol_paths.h"

#include <tapvm/tapvm.h>

bool module_file_is_stdin(const char *path);

/* The base name, or "stdin". */
const char *module_file_name(const char *path);

#define SYMBOLS_OPTION(tag)                                                                        \
    {                                                                                              \
        "--symbols", "PATH",                                                                       \
            "an unstripped module, debug file, source map,\nor a directory of them",               \
            INTO(option_symbols, tag, symbols)                                                     \
    }

/* Both apply `symbols`, or else the module's own links. With NULL they apply neither. */
tapvm_error *module_file_load(tapvm_engine *engine, const char *path, struct symbol_paths *symbols,
                              const tapvm_module_options *options, tapvm_module **module);
/* For a listing, which needs no engine. */
tapvm_error *module_file_decode(const char *path, struct symbol_paths *symbols,
                                struct wasm_module **module);
/* Likewise. Both results start as NULL, and the caller frees them, after a failure too. */
tapvm_error *module_file_decode_either(const char *path, struct symbol_paths *symbols,
                                       struct wasm_module **module,
                                       struct wasm_component **component);

/* The bytes of a module or of a component, from malloc. */
tapvm_error *module_file_read(const char *path, uint8_t **bytes, size_t *size);

#endif
