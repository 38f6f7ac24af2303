/* Decides which calls to inline, by how often level 1 saw each run, and whom it saw it call. */
#include <sys/param.h>

#include "vm/flow/branch_counts.h"
#include "vm/llvm/emit/emitter.h"

/* In bytes of bodies. The sum is bounded, so that the time to compile grows as the caller does. */
#define SMALL_CALLEE_BYTES 80
#define WARM_CALLEE_BYTES 600
#define HOT_CALLEE_BYTES 1200
#define FREE_INLINED_BYTES 2000
#define MOST_INLINED_BYTES 6000
#define MOST_INLINED_LOCALS 64

/* How often a call runs, over how often the busiest branch does. */
#define WARM_SHARE (1.0 / 64)
#define HOT_SHARE (1.0 / 8)

#define MOST_BLOCKS_SEARCHED 16
#define MOST_WAYS_SEARCHED 1024
/* A margin grows only while more than two thirds of the calls go to one function. */
#define LEAST_VOTE_MARGIN 16

static bool is_branch(const struct basic_block *block)
{
    return block->edge_count > 1 && !opcode_is_call(block->last->instruction.opcode);
}

/* Of a branch. `to` is a block, or NO_BLOCK for all its ways. */
static double times_to(const struct scope *scope, const struct basic_block *block, uint32_t to)
{
    double times = 0;
    for (uint32_t i = 0; i < block->edge_count; i++)
        if (to == NO_BLOCK || block->edges[i].to == to)
            times += edge_weight(scope, block, i);
    return times;
}

/* Only branches are counted, so this looks for a near one that tells. Negative if none does. */
static double times_run(const struct scope *scope, uint32_t number)
{
    const struct basic_block *blocks = scope->graph.blocks;
    for (uint32_t at = number, i = 0; i < MOST_BLOCKS_SEARCHED; i++) {
        uint32_t from = blocks[at].predecessor;
        if (from >= at || blocks[from].edge_count > MOST_WAYS_SEARCHED)
            break;
        if (is_branch(&blocks[from]))
            return times_to(scope, &blocks[from], at);
        at = from;
    }
    for (uint32_t at = number, i = 0; i < MOST_BLOCKS_SEARCHED; i++) {
        if (at == scope->graph.block_count || !blocks[at].edge_count ||
            blocks[at].edge_count > MOST_WAYS_SEARCHED || blocks[at].edges->kind == EDGE_LOOP_ENTRY)
            break;
        if (is_branch(&blocks[at]))
            return times_to(scope, &blocks[at], NO_BLOCK);
        at = blocks[at].edges->to;
    }
    return -1;
}

double busiest_branch(const struct scope *scope)
{
    double most = 0;
    for (uint32_t i = 0; i < scope->graph.block_count; i++)
        if (is_branch(&scope->graph.blocks[i]))
            most = MAX(most, times_to(scope, &scope->graph.blocks[i], NO_BLOCK));
    return most;
}

/* Of the call at which the scope stands. */
static double share_of_call(const struct scope *scope)
{
    double share = scope->outer ? share_of_call(scope->outer) : 1;
    if (scope->busiest <= 0)
        return share;
    double times = times_run(scope, flow_block_number(&scope->graph, scope->step));
    return share * (times < 0 ? WARM_SHARE : times / scope->busiest);
}

static uint32_t most_callee_bytes(const struct emitter *e)
{
    if (e->recipe->is_precompiled || !e->recipe->function->native.branch_counts)
        return SMALL_CALLEE_BYTES;
    double share = share_of_call(e->scope);
    return share >= HOT_SHARE    ? HOT_CALLEE_BYTES
           : share >= WARM_SHARE ? WARM_CALLEE_BYTES
           : share > 0           ? SMALL_CALLEE_BYTES
                                 : 0;
}

static bool should_inline(const struct emitter *e, const struct function *callee)
{
    const struct wasm_function *body = &e->wasm->functions[callee->index];
    uint32_t bytes = function_body_bytes(callee);
    uint32_t budget =
        MIN(FREE_INLINED_BYTES + 2 * function_body_bytes(e->recipe->function), MOST_INLINED_BYTES);
    if (body->has_try || body->has_tail_call || callee->index < e->wasm->imported[WASM_FUNCTION] ||
        e->inlined_bytes + bytes > budget || e->scope->depth == MOST_INLINE_DEPTH ||
        body->local_count + body->max_height > MOST_INLINED_LOCALS || bytes > most_callee_bytes(e))
        return false;
    for (const struct scope *scope = e->scope; scope; scope = scope->outer)
        if (scope->function == callee)
            return false;
    /* The code serves only while all of its functions are counted alike, and those inlined have no
     * probes. */
    unsigned needs = function_needs(callee);
    return e->recipe->is_precompiled ||
           needs == (function_needs(e->recipe->function) & TAPVM_NEEDS_COUNTS);
}

/* The vote is only a hint: threads race for it, and it may name another instance's function. */
static struct function *usual_callee(const struct emitter *e)
{
    const struct scope *scope = e->scope;
    const tapvm_module *module = scope->function->module;
    const uint32_t *vote =
        branch_counts_at(scope->function->native.branch_counts, &scope->graph, scope->step);
    if (!vote || e->recipe->is_precompiled ||
        (int32_t)__atomic_load_n(&vote[VOTE_MARGIN], __ATOMIC_RELAXED) < LEAST_VOTE_MARGIN)
        return NULL;
    size_t distance = __atomic_load_n(&vote[VOTED_CALLEE], __ATOMIC_RELAXED) -
                      offsetof(tapvm_instance, callables);
    size_t index = distance / sizeof(tapvm_callable);
    if (index >= e->wasm->function_count ||
        module->functions[index].signature != module->signatures[scope->step->instruction.index])
        return NULL;
    return &module->functions[index];
}

struct function *callee_to_inline(const struct emitter *e)
{
    const struct wasm_instruction *call = &e->scope->step->instruction;
    if (e->storage != IN_REGISTERS || opcode_is_tail_call(call->opcode))
        return NULL;
    struct function *callee = opcode_is_direct_call(call->opcode)
                                  ? &e->recipe->function->module->functions[call->index]
                                  : usual_callee(e);
    return callee && should_inline(e, callee) ? callee : NULL;
}
