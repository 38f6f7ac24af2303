/* The files and directories of --symbols. One thread at a time may use them. */
#ifndef VM_SYMBOLS_ASIDE_SYMBOL_PATHS_H
#define VM_SYMBOLS_ASIDE_SYMBOL_PATHS_H

#include "probes/base/array.h"
#include "vm/module/wasm_module.h"

/* A zeroed one is empty. */
struct symbol_paths {
    ARRAY(struct symbol_path) paths;
    void (*warn)(tapvm_error *warning); /* which takes it over */
};

/* An option_reader for a struct symbol_paths. It keeps `text`, and opens nothing yet. */
tapvm_error *option_symbols(const char *text, void *value);

/* Reads the files. One that is damaged is left out, with a warning. */
tapvm_error *symbol_paths_open(struct symbol_paths *paths, void (*warn)(tapvm_error *warning));
void symbol_paths_free(struct symbol_paths *paths);

/* Whether one of them is that file. */
bool symbol_paths_include(const struct symbol_paths *paths, const char *path);

/* Applies all that match, and adds them to the module's links. False if none does. */
bool symbol_paths_apply(struct symbol_paths *paths, struct wasm_module *module);

/*
 * Judges the paths that have matched no module so far, each only once. A directory gets a warning.
 * So does a file if `may_match_later`, or if there was no module; otherwise it is an error.
 */
tapvm_error *symbol_paths_judge(struct symbol_paths *paths, bool may_match_later);

#endif
