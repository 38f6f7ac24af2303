/* A site that was entered and has not yet been left: its two events, and what tools see in them. */
#ifndef VM_RUNTIME_OPEN_SITE_H
#define VM_RUNTIME_OPEN_SITE_H

#include <tapvm/runtime.h>

#include "vm/code/site_table.h"
#include "vm/state/frame.h"

/* The top frame, as it stands at a site. */
struct site_visit {
    struct frame *frame;
    const struct site_table *table;
    const struct site *site;
    tapvm_tier tier;
};

/* It stays in place from its enter to its return. */
struct open_site {
    tapvm_frame event;
    tapvm_instruction instruction; /* a copy, since the return may fire from another version */
    struct frame *frame;
    struct open_site *outer;
    /* A Go call outlasts its frame. */
    const tapvm_instance *instance;
    const struct function *function;

    /* Where the operands are described. NULL between events, and while unwinding. */
    const struct site *site;
    const struct site_table *table;
    /* Tools read operands in order, so remember the last one's node. */
    uint32_t cursor_index, cursor_node;

    bool keeps_locals; /* its code had them in the frame at the enter */
    bool is_unwinding; /* and that frame still stands */

    /* A Go call has many frames in its life, so it keeps a depth of its own. */
    uint32_t go_depth;
    bool is_go_call;
};

/* Both return an instrument's kill, if there is one. The site has then been left. */
tapvm_error *open_site_enter(struct open_site *open, const struct site_visit *visit);
tapvm_error *open_site_return(struct open_site *open, const struct site_visit *visit);
/* Likewise at a tail call, where no results are known. */
tapvm_error *open_site_return_early(struct open_site *open, tapvm_tier tier);

/* While its frame still stands, so that tools can read the locals. */
void open_site_unwind(struct open_site *open, const tapvm_error *error);

/* For tapvm_language. */
bool site_read_local(const tapvm_frame *event, uint32_t index, tapvm_value *value);
bool site_read_operand(const tapvm_frame *event, uint32_t index, tapvm_value *value);
uint32_t site_depth(const tapvm_frame *event);

#endif
