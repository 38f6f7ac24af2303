/*
 * Makes a module's first memory quickly, again and again. Its data segments are written once into
 * a file, the image, which each memory maps copy-on-write. When a memory is freed, the pages that
 * it wrote are filled again or dropped, and so it is as new for the next instance.
 */
#ifndef VM_STATE_MEMORY_TEMPLATE_H
#define VM_STATE_MEMORY_TEMPLATE_H

#include <stdatomic.h>

#include "vm/module/wasm_module.h"
#include "vm/state/mapping_pool.h"

struct memory_template {
    struct mapping_pool *reservations; /* each at the memory's first size, with the image mapped */
    int image;                         /* or -1, and then each instance copies the segments */
    uint64_t image_start, image_bytes; /* in the memory */
    const uint8_t *image_view;         /* all of the image, read-only */
    int pagemap;                       /* see written_pages.h */
    atomic_uint reset_count;
};

/* NULL if the module has no such memory of its own, or without memory. */
struct memory_template *memory_template_new(const struct wasm_module *wasm);
/* One with no image, for any other large block that starts as zeros. NULL without memory. */
struct memory_template *memory_template_new_blank(void);
/* After the memories that were made from it. Accepts NULL. */
void memory_template_free(struct memory_template *template);

/* Undoes all writes to a memory from it, which began with `first_bytes` and now has `bytes`. */
bool memory_template_reset(struct memory_template *template, uint8_t *base, uint64_t first_bytes,
                           uint64_t bytes);

/* calloc and free for a blank one's blocks, which all have one size. NULL stands for the heap. */
void *memory_template_take(struct memory_template *blank, size_t bytes);
void memory_template_give(struct memory_template *blank, void *block, size_t bytes);

/* Whether a memory from it has this segment's bytes already. Accepts NULL. */
static inline bool memory_template_holds(const struct memory_template *template,
                                         const struct wasm_data *data)
{
    return template && template->image >= 0 && data->mode == WASM_ACTIVE && data->memory == 0;
}

#endif
