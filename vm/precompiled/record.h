/*
 * One image as bytes. Numbers are LEB128:
 *
 *     | level | size | machine code | for each of IMAGE_TABLES: row count, rows |
 *
 * A row is its 32-bit members, each as the signed difference from the same member of the row above.
 */
#ifndef VM_PRECOMPILED_RECORD_H
#define VM_PRECOMPILED_RECORD_H

#include "vm/code/recipe.h"

/* The bytes are from malloc. `data` is NULL without memory. */
struct wasm_bytes record_pack(enum level level, const struct image *image);

/*
 * Takes any bytes, and is false unless their tables fit the recipe's function. Sets the recipe's
 * level. The caller frees the image either way.
 */
bool record_unpack(struct wasm_bytes record, struct recipe *recipe, struct image *image);

#endif
