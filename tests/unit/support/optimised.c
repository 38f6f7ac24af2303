/* Sends a whole module through the compiler's queue. */
#include "tests/unit/support/optimised.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "tests/unit/support/generator.h"
#include "vm/code/compiled.h"
#include "vm/flow/branch_counts.h"
#include "vm/state/instance.h"
#include "vm/tiering/queue.h"

void optimise_module(tapvm_module *module, const tapvm_store *store)
{
    const struct wasm_module *wasm = module->wasm;
    for (uint32_t i = wasm->imported[WASM_FUNCTION]; i < wasm->function_count; i++) {
        struct function *function = &module->functions[i];
        queue_submit(function, function_needs(function), LEVEL_OPTIMISED, URGENCY_AWAITED);
        queue_wait(function, function_needs(function), function->generation, store);
        const struct compiled *code = function->native.installed;
        assert_true(code && code->recipe.level == LEVEL_OPTIMISED);
    }
}

static void make_up_ways(const struct flow_graph *graph, const struct basic_block *block,
                         uint32_t *ways, uint64_t *random, bool may_leave_soon)
{
    for (uint32_t i = 0; i < block->edge_count; i++) {
        uint32_t to = block->edges[i].to;
        bool leaves = to == graph->block_count || graph->blocks[to].loop != block->loop;
        ways[i] = leaves && (!may_leave_soon || next_random(random) % 4)
                      ? 1
                      : 256U << next_random(random) % 16;
    }
    if (block->last->instruction.opcode != OP_BR_TABLE)
        ways[TIMES_REACHED] += ways[TIMES_PASSED];
}

/* Any function of the call's type, which may well be the wrong one. */
static void make_up_vote(const tapvm_module *module, const struct wasm_instruction *call,
                         uint32_t *vote, uint64_t *random)
{
    if (opcode_is_direct_call(call->opcode))
        return;
    vote[VOTE_MARGIN] = 1000;
    for (int tries = 0; tries < 30; tries++) {
        uint64_t index = next_random(random) % module->wasm->function_count;
        vote[VOTED_CALLEE] =
            (uint32_t)(offsetof(tapvm_instance, callables) + index * sizeof(tapvm_callable));
        if (module->functions[index].signature == module->signatures[call->index])
            return;
    }
}

void make_up_branch_counts(tapvm_module *module, uint64_t seed)
{
    uint64_t random = seed;
    const struct wasm_module *wasm = module->wasm;
    for (uint32_t i = wasm->imported[WASM_FUNCTION]; i < wasm->function_count; i++) {
        struct flow_graph graph;
        assert_true(flow_graph_build(wasm, i, &graph));
        uint32_t *counts = calloc(branch_counts_size(&graph), sizeof(*counts));
        assert_non_null(counts);
        for (uint32_t j = 0; j < graph.block_count; j++) {
            const struct basic_block *block = &graph.blocks[j];
            if (opcode_is_call(block->last->instruction.opcode))
                make_up_vote(module, &block->last->instruction,
                             counts + branch_counts_index(&graph, block->last), &random);
            else if (block->edge_count > 1)
                make_up_ways(&graph, block, counts + branch_counts_index(&graph, block->last),
                             &random, seed % 2);
        }
        flow_graph_free(&graph);
        module->functions[i].native.branch_counts = counts;
    }
}
