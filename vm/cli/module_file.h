/* The module that a command line names: a file, or "-" for standard input. */
#ifndef VM_CLI_MODULE_FILE_H
#define VM_CLI_MODULE_FILE_H

#include "vm/component/component.h"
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

/* It starts as zeros, and gets one of the first two. */
struct loaded_file {
    tapvm_module *module;
    tapvm_component *component;
    bool keeps_bytes; /* set this to get a component's in `bytes` */
    struct wasm_bytes bytes;
};

/* After a failure too. */
void loaded_file_free(struct loaded_file *loaded);

/* Resolves a component's imports, with all of WASI 0.2. */
tapvm_error *module_file_link(const char *path, tapvm_component *component);

/* These apply `symbols`, or else a module's own links. With NULL they apply neither. */
tapvm_error *module_file_load(tapvm_engine *engine, const char *path, struct symbol_paths *symbols,
                              const tapvm_module_options *options, struct loaded_file *loaded);
/*
 * For a listing, which needs no engine. Both results start as NULL, and the caller frees them,
 * after a failure too.
 */
tapvm_error *module_file_decode_either(const char *path, struct symbol_paths *symbols,
                                       struct wasm_module **module,
                                       struct wasm_component **component);

/* The bytes of a module or of a component, from malloc. */
tapvm_error *module_file_read(const char *path, uint8_t **bytes, size_t *size);

#endif
