/*
 * Places the counters of optimised code: see vm/code/derived_counts.c. While the body is emitted
 * a raise only ends its block. The finished IR is then the graph of which a spanning tree is found,
 * so whatever inlining and unrolling have made of the function needs no rule of its own here.
 */
#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "vm/llvm/emit/emitter.h"

#define UNREACHED UINT32_MAX
/* Of flow through the graph. A loop then weighs at most this many times its entry. */
#define SWEEPS 64
/* Between edges of about equal weight, count one that needs no block of its own. */
#define SPLITTING_COST 1.0625
/* LLVM's encoding of `memory(inaccessiblemem: readwrite)`: no other code reads a counter. */
#define ONLY_INACCESSIBLE_MEMORY (3 << 2)

struct known_block {
    LLVMBasicBlockRef block;
    uint32_t node; /* in reverse postorder, or UNREACHED */
};

struct node {
    LLVMBasicBlockRef block;
    uint32_t first_arc, end_arc;
    uint32_t counter;  /* that it raises on leaving, or NO_COUNTER */
    uint32_t last_arc; /* the newest that leads to it, plus 1 */
    double waiting, frequency;
};

struct placement {
    struct emitter *e;
    ARRAY(struct known_block) blocks; /* by address */
    ARRAY(struct node) nodes;
    ARRAY(struct weighted_arc) arcs;
    uint32_t *site_nodes; /* where a frame stands at each site; the root if none can */
};

static void add_in_comment(const struct emitter *e, size_t offset, LLVMValueRef amount)
{
    static const char text[] = TWIN_COMMENT " " LLVM_ADD_TO_MEMORY;
    static const char constraints[] = LLVM_ADD_TO_MEMORY_CONSTRAINTS;
    LLVMValueRef operands[] = {e->instance, amount, constant_i64(e, offset)};
    LLVMTypeRef type = llvm.FunctionType(e->nothing, (LLVMTypeRef[]){e->pointer, e->i64, e->i64},
                                         COUNT_OF(operands), false);
    LLVMValueRef assembly =
        llvm.GetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                          LLVMInlineAsmDialectATT, false);
    LLVMValueRef call =
        llvm.BuildCall2(e->builder, type, assembly, operands, COUNT_OF(operands), "");
    unsigned kind = llvm.GetEnumAttributeKindForName("memory", strlen("memory"));
    llvm.AddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                              llvm.CreateEnumAttribute(e->context, kind, ONLY_INACCESSIBLE_MEMORY));
}

/* Volatile, so that it keeps its place among the accesses that may trap. */
static void add_at(const struct emitter *e, size_t offset, LLVMValueRef amount)
{
    if (e->recipe->makes_twin)
        return add_in_comment(e, offset, amount);
    LLVMValueRef address = field_address(e, e->instance, offset);
    LLVMValueRef count = llvm.BuildLoad2(e->builder, e->i64, address, "");
    llvm.SetVolatile(count, true);
    count = apply(e, LLVMAdd, count, amount);
    llvm.SetVolatile(llvm.BuildStore(e->builder, count, address), true);
}

static void increment(const struct emitter *e, size_t offset)
{
    add_at(e, offset, constant_i64(e, 1));
}

void add_to_block_counter(struct emitter *e, uint32_t counter, LLVMValueRef amount)
{
    add_at(e, instance_counter_offset(e->wasm, counter), amount);
}

/* A probe may deoptimise anywhere, and a file's code cannot be given tallies in this process. */
static bool wants_tree(const struct recipe *recipe)
{
    return recipe->needs == TAPVM_NEEDS_COUNTS && recipe->level == LEVEL_OPTIMISED &&
           !recipe->is_precompiled;
}

void raise_block_counter(struct emitter *e, uint32_t counter)
{
    if (!(e->recipe->needs & TAPVM_NEEDS_COUNTS))
        return;
    if (!wants_tree(e->recipe))
        return increment(e, instance_counter_offset(e->wasm, counter));
    struct raise raise = {llvm.GetInsertBlock(e->builder), counter};
    e->has_failed |= !ARRAY_PUSH(&e->raises, raise);
    LLVMBasicBlockRef next = new_block(e);
    llvm.BuildBr(e->builder, next);
    enter_block(e, next);
}

static int by_address(const void *left, const void *right)
{
    return ASCENDING((uintptr_t)((const struct known_block *)left)->block,
                     (uintptr_t)((const struct known_block *)right)->block);
}

static uint32_t *node_of(const struct placement *p, LLVMBasicBlockRef block)
{
    struct known_block *blocks = p->blocks.items;
    return &blocks[PARTITION_POINT(i, p->blocks.count,
                                   (uintptr_t)blocks[i].block < (uintptr_t)block)]
                .node;
}

static bool list_blocks(struct placement *p)
{
    for (LLVMBasicBlockRef block = llvm.GetFirstBasicBlock(p->e->function); block;
         block = llvm.GetNextBasicBlock(block))
        if (!ARRAY_PUSH(&p->blocks, (struct known_block){block, UNREACHED}))
            return false;
    ARRAY_SORT(&p->blocks, by_address);
    return ARRAY_RESERVE(&p->nodes, p->blocks.count) && p->nodes.items;
}

/* A frame that goes to `leave` has stopped at its poll, so that block is no part of the graph. */
static bool number_nodes(struct placement *p)
{
    struct visit {
        LLVMBasicBlockRef block;
        unsigned successor;
    } *path = calloc(p->blocks.count + 1, sizeof(*path));
    if (!path)
        return false;
    path[0].block = llvm.GetFirstBasicBlock(p->e->function);
    struct node *end = p->nodes.items + p->blocks.count, *first = end;
    for (size_t depth = 1; depth;) {
        struct visit *visit = &path[depth - 1];
        LLVMValueRef branch = llvm.GetLastInstruction(visit->block);
        if (visit->successor == llvm.GetNumSuccessors(branch)) {
            *--first = (struct node){.block = visit->block, .counter = NO_COUNTER};
            depth--;
            continue;
        }
        LLVMBasicBlockRef next = llvm.GetSuccessor(branch, visit->successor++);
        if (next != p->e->leave && *node_of(p, next) == UNREACHED) {
            *node_of(p, next) = 0;
            path[depth++] = (struct visit){.block = next};
        }
    }
    free(path);
    p->nodes.count = (size_t)(end - first);
    memmove(p->nodes.items, first, p->nodes.count * sizeof(*first));
    for (uint32_t i = 0; i < p->nodes.count; i++)
        *node_of(p, p->nodes.items[i].block) = i;
    for (size_t i = 0; i < p->e->raises.count; i++) {
        uint32_t node = *node_of(p, p->e->raises.items[i].block);
        if (node != UNREACHED)
            p->nodes.items[node].counter = p->e->raises.items[i].counter;
    }
    return true;
}

static bool add_arc(struct placement *p, struct arc arc, double weight)
{
    return ARRAY_PUSH(&p->arcs, (struct weighted_arc){.arc = arc, .weight = weight});
}

/* NULL unless the node, whose arcs were the last to be looked at, has one to there. */
static struct weighted_arc *arc_between(const struct placement *p, uint32_t from, uint32_t to)
{
    uint32_t last = to == UNREACHED ? 0 : p->nodes.items[to].last_arc;
    return last && p->arcs.items[last - 1].arc.from == from ? &p->arcs.items[last - 1] : NULL;
}

/* One arc for each distinct successor. Its weight is for now the chance that it is taken. */
static bool add_branch(struct placement *p, uint32_t from)
{
    struct node *node = &p->nodes.items[from];
    LLVMValueRef branch = llvm.GetLastInstruction(node->block);
    unsigned count = llvm.GetNumSuccessors(branch);
    double *chances = calloc(count + 1, sizeof(*chances));
    bool is_added = chances && read_branch_chances(p->e, branch, chances);
    node->first_arc = (uint32_t)p->arcs.count;
    for (unsigned i = 0; is_added && i < count; i++) {
        uint32_t to = *node_of(p, llvm.GetSuccessor(branch, i));
        struct weighted_arc *known = arc_between(p, from, to);
        if (known) {
            known->weight += chances[i];
        } else if (to != UNREACHED) {
            is_added = add_arc(p, (struct arc){from, to, node->counter}, chances[i]);
            p->nodes.items[to].last_arc = (uint32_t)p->arcs.count;
        }
    }
    node->end_arc = (uint32_t)p->arcs.count;
    free(chances);
    return is_added;
}

/* Pours one call into the root, and lets it spread. Loops need not be found or reducible. */
static void weigh_arcs(struct placement *p)
{
    struct node *nodes = p->nodes.items;
    struct weighted_arc *arcs = p->arcs.items;
    nodes[0].waiting = 1;
    for (unsigned sweep = 0; sweep < SWEEPS; sweep++) {
        for (struct node *node = nodes; node < nodes + p->nodes.count; node++) {
            double flow = node->waiting;
            node->waiting = 0;
            node->frequency += flow;
            for (uint32_t i = node->first_arc; flow > 0 && i < node->end_arc; i++)
                nodes[arcs[i].arc.to].waiting += flow * arcs[i].weight;
        }
    }
    for (struct weighted_arc *arc = arcs; arc < arcs + p->arcs.count; arc++)
        arc->weight *=
            nodes[arc->arc.from].frequency * (arc->arc.counter == NO_COUNTER ? SPLITTING_COST : 1);
}

static bool can_stop_at(LLVMValueRef instruction)
{
    bool is_call =
        llvm.GetInstructionOpcode(instruction) == LLVMCall && !llvm.IsAIntrinsicInst(instruction);
    return (is_call || is_guest_access(instruction)) && llvm.GetDebugLocLine(instruction);
}

/* Ties into one region the root and each return, and all the blocks in which one site can stop. */
static bool tie_node(struct placement *p, uint32_t node)
{
    for (LLVMValueRef at = llvm.GetFirstInstruction(p->nodes.items[node].block); at;
         at = llvm.GetNextInstruction(at)) {
        assert(llvm.GetInstructionOpcode(at) != LLVMPHI);
        uint32_t other = llvm.GetInstructionOpcode(at) == LLVMRet ? 0 : node;
        if (can_stop_at(at)) {
            uint32_t *first = &p->site_nodes[llvm.GetDebugLocLine(at) - 1];
            other = *first = *first ?: node;
        }
        if (other != node && !add_arc(p, (struct arc){node, other, NO_COUNTER}, INFINITY))
            return false;
    }
    return true;
}

static bool read_graph(struct placement *p)
{
    p->site_nodes = calloc(p->e->image->sites.count, sizeof(*p->site_nodes));
    bool is_read = p->site_nodes && list_blocks(p) && number_nodes(p);
    for (uint32_t i = 0; is_read && i < p->nodes.count; i++)
        is_read = add_branch(p, i);
    if (is_read)
        weigh_arcs(p);
    for (uint32_t i = 0; is_read && i < p->nodes.count; i++)
        is_read = tie_node(p, i);
    return is_read;
}

/* Returns the block to branch to in place of the arc's own. */
static LLVMBasicBlockRef split_arc(const struct placement *p, const struct weighted_arc *arc,
                                   size_t offset)
{
    struct emitter *e = p->e;
    LLVMBasicBlockRef block = new_block(e);
    llvm.PositionBuilderAtEnd(e->builder, block);
    increment(e, offset);
    llvm.BuildBr(e->builder, p->nodes.items[arc->arc.to].block);
    return block;
}

static size_t chord_offset(const struct emitter *e, const struct weighted_arc *arc)
{
    return instance_tally_offset(e->wasm, e->image->tree->first_tally + arc->chord);
}

static void count_arcs(struct placement *p, uint32_t from, LLVMBasicBlockRef *splits)
{
    struct emitter *e = p->e;
    const struct node *node = &p->nodes.items[from];
    LLVMValueRef branch = llvm.GetLastInstruction(node->block);
    llvm.PositionBuilderBefore(e->builder, branch);
    for (uint32_t i = node->first_arc; i < node->end_arc; i++) {
        const struct weighted_arc *arc = &p->arcs.items[i];
        p->nodes.items[arc->arc.to].last_arc = i + 1;
        if (arc->chord != NO_CHORD)
            splits[i] = split_arc(p, arc, chord_offset(e, arc));
    }
    for (unsigned i = 0; i < llvm.GetNumSuccessors(branch); i++) {
        const struct weighted_arc *arc =
            arc_between(p, from, *node_of(p, llvm.GetSuccessor(branch, i)));
        if (arc && arc->chord != NO_CHORD)
            llvm.SetSuccessor(branch, i, splits[arc - p->arcs.items]);
    }
}

/* False, with the IR unchanged, if there is no memory or too few tallies. */
static bool count_chords(struct placement *p)
{
    struct image *image = p->e->image;
    uint32_t *regions = calloc(p->nodes.count, sizeof(*regions));
    LLVMBasicBlockRef *splits = calloc(p->arcs.count + 1, sizeof(LLVMBasicBlockRef));
    struct counter_tree *tree = regions && splits
                                    ? spanning_tree_find(p->arcs.items, (uint32_t)p->arcs.count,
                                                         regions, (uint32_t)p->nodes.count)
                                    : NULL;
    if (tree && module_add_tree(p->e->recipe->function->module, tree)) {
        image->tree = tree;
        for (size_t i = 0; i < image->sites.count; i++)
            p->site_nodes[i] = regions[p->site_nodes[i]];
        image->regions = p->site_nodes;
        p->site_nodes = NULL;
        for (uint32_t i = 0; i < p->nodes.count; i++)
            count_arcs(p, i, splits);
    } else {
        free(tree);
    }
    free(regions);
    free((void *)splits);
    return image->tree;
}

void place_counters(struct emitter *e)
{
    if (!e->raises.count)
        return;
    struct placement p = {.e = e};
    if (!read_graph(&p) || !count_chords(&p)) {
        for (size_t i = 0; i < e->raises.count; i++) {
            const struct raise *raise = &e->raises.items[i];
            llvm.PositionBuilderBefore(e->builder, llvm.GetLastInstruction(raise->block));
            increment(e, instance_counter_offset(e->wasm, raise->counter));
        }
    }
    free(p.blocks.items);
    free(p.nodes.items);
    free(p.arcs.items);
    free(p.site_nodes);
}
