/*
 * Decides which loops to unroll. emit_control.c then emits the body again, so each copy has its own
 * exits, and its own sites for traps and calls. Only the first copy polls, and a spanning tree
 * needs one counter for them all.
 *
 * What a body inlines, and so its size, is known only once it has been emitted. So the first copy
 * is always made as if another would follow.
 */
#include <stdlib.h>

#include "vm/llvm/emit/emitter.h"

/* With fewer, the copies' exits are mispredicted too often: one guest ran 1.24 times slower. */
#define FEWEST_TURNS 16
#define MOST_COPIES 4
/* In moves: all the copies of one loop, and all that unrolling adds to a function. */
#define MOST_LOOP_MOVES 800
#define MOST_ADDED_MOVES 8000

/*
 * A handler and a shortcut's destination each have one block, which copies could not share. Copies
 * of a br_table made an interpreter's plain loop slower, and only its counting loop faster.
 */
static bool suits_copying(const struct scope *scope)
{
    const struct flow_graph *graph = &scope->graph;
    const struct wasm_step *loop = scope->step;
    for (const struct wasm_step *step = loop; step < loop + loop->span; step++) {
        enum opcode opcode = step->instruction.opcode;
        if (opcode == OP_TRY || opcode == OP_TRY_TABLE ||
            (opcode == OP_BR_TABLE && !scope->chains) ||
            (opcode == OP_BR && flow_block(graph, step)->edges->kind == EDGE_THREADED))
            return false;
    }
    return true;
}

/* Of the frames in the first block, the share that reaches `goal` by blocks up to `last`. */
static double share_reaching(const struct scope *scope, uint32_t first, uint32_t last,
                             uint32_t goal)
{
    double *shares = calloc(last - first + 1, sizeof(*shares)), arriving = 0;
    if (!shares)
        return 0;
    shares[0] = 1;
    for (uint32_t from = first; from <= last; from++) {
        const struct basic_block *block = &scope->graph.blocks[from];
        double total = 0;
        for (uint32_t i = 0; i < block->edge_count; i++)
            total += edge_weight(scope, block, i);
        for (uint32_t i = 0; total > 0 && i < block->edge_count; i++) {
            uint32_t to = block->edges[i].to;
            double share = shares[from - first] * edge_weight(scope, block, i) / total;
            if (to == goal)
                arriving += share;
            else if (to > from && to <= last)
                shares[to - first] += share;
        }
    }
    free(shares);
    return arriving;
}

bool is_idle_inlined_loop(const struct scope *scope)
{
    uint32_t header = flow_block_number(&scope->graph, scope->step) + 1;
    return scope->outer && scope->function->native.branch_counts &&
           share_reaching(scope, 0, header - 1, header) <= 0;
}

void consider_unrolling(struct emitter *e, struct target *loop)
{
    const struct scope *scope = e->scope;
    const struct flow_graph *graph = &scope->graph;
    uint32_t header = flow_block_number(graph, scope->step) + 1;
    uint32_t last = flow_block_number(graph, scope->step + scope->step->span);
    e->unrolling_bars++;
    if (e->storage != IN_REGISTERS || !scope->function->native.branch_counts ||
        graph->blocks[header].holds_loop || !suits_copying(scope) ||
        share_reaching(scope, header, last, header) <= 1 - 1.0 / FEWEST_TURNS)
        return;
    loop->unrolling = (struct unrolling){.head = loop->block,
                                         .moves_left = e->unit->moves_left,
                                         .inlined_bytes = e->inlined_bytes,
                                         .inlined_calls = e->unit->inlined_calls,
                                         .dispatched_calls = e->unit->dispatched_calls,
                                         .bars = e->unrolling_bars};
    loop->block = NULL;
}

bool wants_another_copy(struct emitter *e, struct unrolling *unrolling)
{
    if (!unrolling->copies++)
        unrolling->moves = unrolling->moves_left - e->unit->moves_left;
    if (unrolling->copies == MOST_COPIES || unrolling->bars != e->unrolling_bars ||
        (unrolling->copies + 1) * unrolling->moves > MOST_LOOP_MOVES ||
        e->unrolled_moves + unrolling->moves > MOST_ADDED_MOVES)
        return false;
    /* A copy inlines what the first did, and never makes the function too large to compile. */
    e->inlined_bytes = unrolling->inlined_bytes;
    e->unit->inlined_calls = unrolling->inlined_calls;
    e->unit->dispatched_calls = unrolling->dispatched_calls;
    e->unit->moves_left += unrolling->moves;
    e->unrolled_moves += unrolling->moves;
    return true;
}
