/*
 * A function's control-flow graph: its instructions (steps), basic blocks, edges and loops. Both
 * tiers and the framework take their blocks from here, so they agree on what each counter means.
 *
 * A block ends with a branch, `if`, `else`, a legacy catch, `return`, `unreachable`, a throw or a
 * call, with the function's `end`, with a `loop` that a branch or a clause targets, and with an
 * `end` or `delegate` that control can jump past. Unreachable code has blocks like any other.
 * Blocks are numbered from 0 in the order of the code, and an empty exit block follows the last.
 */
#ifndef VM_FLOW_GRAPH_H
#define VM_FLOW_GRAPH_H

#include "vm/flow/handlers.h"
#include "vm/module/instruction.h"

#define NO_BLOCK UINT32_MAX
#define MANY_BLOCKS (NO_BLOCK - 1)

struct wasm_step {
    struct wasm_instruction instruction;
    uint32_t counter; /* of its block, among the module's counters */
    uint32_t span;    /* of one that opens a label: how many steps later its `end` is */
    /*
     * What tools see it take and leave. A branch takes the values that it carries, then its
     * condition or index; so does `return`. `if` takes its condition, and a throw its payload or
     * reference. Other control has none.
     */
    uint16_t input_count, result_count;
    bool ends_block;
};

struct basic_block {
    const struct wasm_step *last;
    /* To its successors: one for each label that `last` names, in order, then to the next block. */
    struct flow_edge *edges;
    uint32_t edge_count;
    uint32_t predecessor; /* the one reachable one; MANY_BLOCKS; or NO_BLOCK if it is unreachable */
    uint32_t loop;        /* the header of the innermost loop around `last`, or NO_BLOCK */
    uint32_t opening;     /* after an `end`, the block with its opener; otherwise the one before */
    uint32_t skipped;     /* the header that its edge goes past, if that is threaded */
    bool holds_loop;      /* of a header: another loop is nested in its own */
};

struct flow_graph {
    struct wasm_step *steps;
    struct basic_block *blocks;
    struct flow_edge *edges;
    struct handlers handlers;
    uint32_t step_count, block_count; /* without the exit block, whose number is `block_count` */
};

/* Of a validated body, in linear time. False without memory. Free the graph either way. */
bool flow_graph_build(const struct wasm_module *module, uint32_t function,
                      struct flow_graph *graph);
void flow_graph_free(struct flow_graph *graph);

static inline uint32_t flow_block_number(const struct flow_graph *graph,
                                         const struct wasm_step *step)
{
    return step->counter - graph->steps->counter;
}

static inline struct basic_block *flow_block(const struct flow_graph *graph,
                                             const struct wasm_step *step)
{
    return &graph->blocks[flow_block_number(graph, step)];
}

/* For handlers_free. NULL without memory. */
struct handlers *flow_find_handlers(const struct wasm_module *module, uint32_t function);

#define MOST_CAUGHT_VALUES (WASM_MAX_ARITY + 1)

/* Writes the types of the values that a clause gives to its handler. Returns how many. */
uint32_t clause_types(const struct wasm_module *module, const struct catch_clause *clause,
                      tapvm_type types[static MOST_CAUGHT_VALUES]);

/* The step as tools see it. */
tapvm_instruction wasm_step_describe(const struct wasm_module *module,
                                     const struct wasm_step *step);

#endif
