/* A directory in which files of symbols are sought by build id. */
#ifndef VM_SYMBOLS_ASIDE_SYMBOL_DIRECTORY_H
#define VM_SYMBOLS_ASIDE_SYMBOL_DIRECTORY_H

#include "probes/base/array.h"
#include "vm/symbols/aside/build_id.h"

#define MAX_DIRECTORY_ENTRIES 10000
#define MAX_DIRECTORY_DEPTH 4

/* Start with `{.path = path}`. */
struct symbol_directory {
    const char *path;
    bool is_listed, is_cut; /* the latter at MAX_DIRECTORY_ENTRIES */
    ARRAY(struct listed_file) files;
};

/* Offers the path of each file that may have the module's symbols, until `take` returns true. */
bool symbol_directory_search(struct symbol_directory *directory, const struct wasm_module *module,
                             bool (*take)(void *context, const char *path), void *context);
void symbol_directory_free(struct symbol_directory *directory);

#endif
