/* The probed sites of one version of a function, with the types of the operands at each. */
#ifndef VM_CODE_SITE_TABLE_H
#define VM_CODE_SITE_TABLE_H

#include <tapvm/language.h>

#include "probes/base/array.h"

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

#endif
