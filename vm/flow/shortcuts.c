/* Jump threading: finds the branches that go round a dispatch loop to a known place. */
#include "vm/flow/shortcuts.h"

#include <sys/param.h>

static bool is_plain(const struct wasm_step *step, enum opcode opcode)
{
    return step->instruction.opcode == opcode && !step->instruction.block->parameter_count &&
           !step->instruction.block->result_count;
}

/* The `loop` that does nothing before this step but open blocks and read the state, or NULL. */
static const struct wasm_step *dispatch_loop(const struct flow_graph *graph,
                                             const struct wasm_step *table)
{
    if (table->instruction.opcode != OP_BR_TABLE || table - graph->steps < 2 ||
        table[-1].instruction.opcode != OP_LOCAL_GET)
        return NULL;
    const struct wasm_step *step = table - 2;
    while (step > graph->steps && is_plain(step, OP_BLOCK))
        step--;
    return is_plain(step, OP_LOOP) ? step : NULL;
}

static void try_to_thread(struct flow_graph *graph, struct basic_block *block, uint32_t header,
                          uint32_t last_in_loop)
{
    const struct wasm_step *br = block->last, *table = graph->blocks[header].last;
    struct flow_edge *edge = block->edges;
    if (br->instruction.opcode != OP_BR || edge->kind != EDGE_BACK || edge->to != header ||
        br[-1].instruction.opcode != OP_LOCAL_SET || br[-2].instruction.opcode != OP_I32_CONST ||
        br[-1].instruction.index != table[-1].instruction.index)
        return;
    uint64_t state = MIN(br[-2].instruction.bits[0], table->instruction.table.count);
    const struct flow_edge *taken = &graph->blocks[header].edges[state];
    if (taken->kind != EDGE_FORWARD || taken->to > last_in_loop)
        return;
    edge->kind = EDGE_THREADED;
    edge->to = taken->to;
    if (taken->to > edge->from)
        edge->label = taken->label;
    block->skipped = header;
}

/* Of nested dispatch loops, only the outermost is threaded. */
void find_shortcuts(struct flow_graph *graph)
{
    for (uint32_t header = 0; header < graph->block_count; header++) {
        const struct wasm_step *loop = dispatch_loop(graph, graph->blocks[header].last);
        if (!loop)
            continue;
        uint32_t block = header + 1;
        for (; graph->blocks[block].last < loop + loop->span; block++)
            if (loop->ends_block) /* or a back edge to `header` is that of an outer loop */
                try_to_thread(graph, &graph->blocks[block], header,
                              flow_block_number(graph, loop + loop->span));
        header = block - 1;
    }
}
