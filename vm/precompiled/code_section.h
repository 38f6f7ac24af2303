/*
 * The custom section that holds a module's native code. docs/precompiled.md has its format:
 *
 *     | header | SLOT_COUNT index entries for each function with a body | records |
 */
#ifndef VM_PRECOMPILED_CODE_SECTION_H
#define VM_PRECOMPILED_CODE_SECTION_H

#include <stdio.h>

#include "vm/code/recipe.h"
#include "vm/module/trailer.h"

#define PRECOMPILED_SECTION "tapvm.precompiled"

/* A function's code is plain, and then counting. */
#define SLOT_COUNT 2

static inline size_t slot_count_of(const struct wasm_module *wasm)
{
    return (size_t)(wasm->function_count - wasm->imported[WASM_FUNCTION]) * SLOT_COUNT;
}

/* Where an array of all the module's slots has this recipe's. */
static inline size_t slot_of(const struct recipe *recipe)
{
    const struct function *function = recipe->function;
    size_t body = function->index - function->module->wasm->imported[WASM_FUNCTION];
    return body * SLOT_COUNT + variant_for(recipe->needs);
}

/* Constant once it is open, so any thread may read from it. */
struct stored_section {
    struct wasm_trailer place;
    struct index_entry *index; /* the owner frees it */
};

/*
 * Takes any bytes at section->place. Checks that they are whole, and meant for this module, build
 * and CPU, and reads their index. An error's message completes "it is not used, because".
 */
tapvm_error *section_open(struct stored_section *section, const struct wasm_module *wasm);

bool section_has(const struct stored_section *section, const struct recipe *recipe);
/* For a recipe that it has, whose level this sets. The caller frees the image either way. */
tapvm_error *section_read(const struct stored_section *section, struct recipe *recipe,
                          struct image *image);

/* Any section's id and size. It is equally long for all sizes. */
void section_write_header(uint8_t id, size_t size, FILE *out);

/* `records` has one for each slot, perhaps empty. The caller checks the stream for errors. */
tapvm_error *section_write_module(const struct wasm_module *wasm, const struct wasm_bytes *records,
                                  uint32_t cpu_level, FILE *out);

#endif
