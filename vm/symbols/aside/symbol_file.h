/* A file of symbols, read whole: an unstripped module, a debug file or a source map. Untrusted. */
#ifndef VM_SYMBOLS_ASIDE_SYMBOL_FILE_H
#define VM_SYMBOLS_ASIDE_SYMBOL_FILE_H

#include "vm/module/wasm_module.h"

struct symbol_file;

/* The error names no path. Its kind is TAPVM_ERROR_MALFORMED for a damaged file of a known kind. */
tapvm_error *symbol_file_read(int descriptor, struct symbol_file **file);
/* The same. Takes over the bytes, which are from malloc. */
tapvm_error *symbol_file_parse(struct wasm_bytes bytes, struct symbol_file **file);
/* The modules that it was applied to keep it alive. Accepts NULL. */
void symbol_file_release(struct symbol_file *file);

/* These accept NULL too. */
size_t symbol_file_size(const struct symbol_file *file);
bool symbol_files_are_equal(const struct symbol_file *first, const struct symbol_file *second);

/*
 * Gives its names and lines to a module whose names nobody has asked for yet. An error says why it
 * does not match. Otherwise *doubt is NULL, or says what little could be checked.
 */
tapvm_error *symbol_file_apply(struct symbol_file *file, const struct wasm_module *module,
                               const char **doubt);

#endif
