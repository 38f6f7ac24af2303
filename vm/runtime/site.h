/* The probed sites of one version of a function, and the events that fire at them. */
#ifndef VM_RUNTIME_SITE_H
#define VM_RUNTIME_SITE_H

#include <tapvm/language.h>

#include "probes/base/array.h"
#include "vm/flow/outline.h"
#include "vm/state/frame.h"

enum site_event {
    SITE_ENTER_ONLY, /* nobody waits for its return */
    SITE_ENTER,
    SITE_RETURN,
    SITE_FUNCTION_ENTER,
    SITE_FUNCTION_RETURN,
};

/* When it fires, every operand is in its own slot. */
struct site {
    tapvm_instruction instruction;
    enum site_event event;
    uint32_t height;
    uint32_t top_type; /* a node */
};

/* Sites share their operands' types as a tree. Nodes count from 1; 0 is the empty stack. */
struct type_node {
    tapvm_type type;
    uint32_t below;
};

struct site_table {
    ARRAY(struct site) sites;
    ARRAY(struct type_node) types;
    uint32_t height, top_type; /* of the stack that was last described, while sites are added */
};

/*
 * To add a site, first describe the operands that are new since the last one, from the lowest up,
 * so that it costs only what has changed. Both are false without memory.
 */
bool site_table_describe(struct site_table *table, uint32_t operand, tapvm_type type);
bool site_table_add(struct site_table *table, enum site_event event, tapvm_instruction instruction,
                    uint32_t height);
void site_table_free(struct site_table *table);

/* What each step needs, as TAPVM_NEEDS_* bits. From malloc; NULL without memory. */
uint8_t *site_needs_of_steps(struct function *function, const struct wasm_step *steps, size_t count,
                             bool wants_all);

/* Fires one event for the top frame. It unwinds if an instrument kills the execution. */
void site_fire(struct frame *frame, const struct site_table *table, uint32_t index,
               tapvm_tier tier);

/* A site that was entered and has not yet been left. A store lists them innermost first. */
struct open_site;

/* Given the link to a frame's first open site: the link past its last. */
struct open_site **open_sites_after(const struct frame *frame, struct open_site **link);
/* Forgets those of the frame's open sites whose return its new code does not fire. */
void open_sites_keep(const struct frame *frame, struct open_site **link, bool function, bool call);
/* Tells the sites in the frames above `boundary` that this error unwinds them. */
void open_sites_unwind(tapvm_store *store, const struct frame *boundary, const tapvm_error *error);
void open_sites_free(tapvm_store *store);

/* For tapvm_language. */
bool site_read_local(const tapvm_frame *event, uint32_t index, tapvm_value *value);
bool site_read_operand(const tapvm_frame *event, uint32_t index, tapvm_value *value);
uint32_t site_depth(const tapvm_frame *event);

#endif
