/* One of pclntab's two tables of strings, which are the names of functions and of files. */
#ifndef VM_SYMBOLS_GO_GO_STRINGS_H
#define VM_SYMBOLS_GO_GO_STRINGS_H

#include "probes/base/array.h"
#include "vm/module/wasm_module.h"

#define GO_MAX_STRINGS 2000000
#define GO_MAX_STRING_BYTES 4096 /* a longer one is cut */

struct go_string {
    uint32_t offset; /* in Go's table */
    uint32_t text;   /* in `texts` */
};

struct go_strings {
    ARRAY(struct go_string) index;
    ARRAY(char) texts;
};

/*
 * Makes each string printable, and the names of functions as Go prints them. `table` must be empty
 * or end with a NUL. False without memory, or past the limit.
 */
bool go_strings_read(struct go_strings *strings, struct wasm_bytes table, bool are_functions);
void go_strings_free(struct go_strings *strings);

/* NULL unless one starts there. */
const char *go_string_at(const struct go_strings *strings, uint32_t offset);

#endif
