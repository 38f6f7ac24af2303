/* The events that fire at probed sites. */
#ifndef VM_RUNTIME_SITE_H
#define VM_RUNTIME_SITE_H

#include "vm/code/site_table.h"
#include "vm/flow/graph.h"
#include "vm/runtime/open_site.h"
#include "vm/state/store.h"

/* What each step needs, as TAPVM_NEEDS_* bits. From malloc; NULL without memory. */
uint8_t *site_needs_of_steps(struct function *function, const struct wasm_step *steps, size_t count,
                             bool wants_all);

/* Fires one event for the top frame. It unwinds if an instrument kills the execution. */
void site_fire(struct frame *frame, const struct site_table *table, uint32_t index,
               tapvm_tier tier);

/* A store lists its open sites innermost first, so this holds only for its top frame. */
static inline bool frame_has_open_sites(const tapvm_store *store, const struct frame *frame)
{
    return TAPVM_PROBES && store->open_sites && store->open_sites->frame == frame;
}

/* An exception cuts short the top frame's instruction, and its call unless it is caught there. */
void open_sites_throw(const struct frame *frame, bool is_caught, const tapvm_error *error);
/* A tail call ends both, before its callee begins. It unwinds like site_fire. */
void open_sites_tail_call(const struct frame *frame, tapvm_tier tier);

/* Given the link to a frame's first open site: the link past its last. */
struct open_site **open_sites_after(const struct frame *frame, struct open_site **link);
/* Forgets those of the frame's open sites whose return its new code does not fire. */
void open_sites_keep(const struct frame *frame, struct open_site **link, bool function, bool call);
/* Tells the sites in the frames above `boundary` that this error unwinds them. */
void open_sites_unwind(tapvm_store *store, const struct frame *boundary, const tapvm_error *error);
void open_sites_free(tapvm_store *store);

#endif
