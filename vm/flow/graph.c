/*
 * Builds the graph. One pass decodes the body and resolves its labels. Only then is it known which
 * loops are targets, and so where blocks end: until they are numbered, an edge joins two steps.
 */
#include "vm/flow/graph.h"

#include <stdlib.h>

#include "probes/base/array.h"

struct label {
    uint32_t opener;               /* index of the instruction that opens it, among the steps */
    uint32_t false_edge;           /* of an `if` */
    enum edge_kind kind;           /* of a branch to it */
    uint32_t active_try;           /* the one that first sees what is thrown here, or NO_TRY */
    uint32_t own_try, last_clause; /* of a try */
    uint16_t arity;
    bool is_joined; /* control can arrive past its `end` without running it */
};

struct builder {
    const struct wasm_module *module;
    ARRAY(struct wasm_step) steps;
    ARRAY(struct flow_edge) edges;
    ARRAY(struct label) labels;
    struct handlers handlers;
    size_t most_blocks;
    bool has_failed;
};

/* From the step being read to just after the step `to`; a forward edge, to after its `end`. */
static inline void add_edge(struct builder *b, enum edge_kind kind, size_t to, size_t label)
{
    struct flow_edge edge = {kind, (uint32_t)b->steps.count, (uint32_t)to, {(uint32_t)label}};
    b->has_failed |= !ARRAY_PUSH(&b->edges, edge);
}

static inline struct label *label_at(const struct builder *b, size_t depth)
{
    return &b->labels.items[b->labels.count - 1 - depth];
}

static inline struct label *target_label(struct builder *b, size_t depth)
{
    struct label *label = label_at(b, depth);
    if (label->kind == EDGE_BACK)
        b->steps.items[label->opener].ends_block = true;
    else
        label->is_joined = true;
    return label;
}

/* Returns how many values the branch carries. */
static inline uint16_t add_branch(struct builder *b, size_t depth)
{
    const struct label *label = target_label(b, depth);
    add_edge(b, label->kind, label->opener, label - b->labels.items);
    return label->arity;
}

static void open_label(struct builder *b, enum edge_kind kind, uint32_t arity)
{
    struct label label = {.opener = (uint32_t)b->steps.count,
                          .false_edge = (uint32_t)b->edges.count,
                          .kind = kind,
                          .active_try = b->labels.count ? label_at(b, 0)->active_try : NO_TRY,
                          .arity = (uint16_t)arity};
    b->has_failed |= !ARRAY_PUSH(&b->labels, label);
}

static void end_block(struct wasm_step *step, uint32_t input_count, uint32_t result_count)
{
    step->input_count = (uint16_t)input_count;
    step->result_count = (uint16_t)result_count;
    step->ends_block = true;
}

static void close_label(struct builder *b, struct wasm_step *end)
{
    const struct label *label = &b->labels.items[--b->labels.count];
    end->ends_block = label->is_joined || !b->labels.count;
    if (b->labels.count)
        b->steps.items[label->opener].span = (uint32_t)b->steps.count - label->opener;
    if (end->ends_block)
        add_edge(b, b->labels.count ? EDGE_FALLTHROUGH : EDGE_RETURN, b->steps.count, 0);
}

static void open_try(struct builder *b, const struct wasm_instruction *instruction)
{
    struct try_block try_block = {.first_clause = NO_CLAUSE, .outer = label_at(b, 0)->active_try};
    open_label(b, EDGE_FORWARD, instruction->block->result_count);
    struct label *label = label_at(b, 0);
    label->active_try = label->own_try = (uint32_t)b->handlers.tries.count;
    label->last_clause = NO_CLAUSE;
    b->has_failed |= !ARRAY_PUSH(&b->handlers.tries, try_block);
}

/* To the innermost label's try. */
static void add_clause(struct builder *b, struct catch_clause clause)
{
    struct label *label = label_at(b, 0);
    uint32_t number = (uint32_t)b->handlers.clauses.count;
    clause.owner = label->own_try;
    clause.next = NO_CLAUSE;
    b->has_failed = b->has_failed || !ARRAY_PUSH(&b->handlers.clauses, clause);
    if (b->has_failed)
        return;
    if (label->last_clause == NO_CLAUSE)
        b->handlers.tries.items[clause.owner].first_clause = number;
    else
        b->handlers.clauses.items[label->last_clause].next = number;
    label->last_clause = number;
}

static void read_try_table(struct builder *b, const struct wasm_instruction *table)
{
    open_try(b, table);
    for (uint32_t at = table->catches_offset; at < table->next_offset && !b->has_failed;) {
        struct wasm_catch read = wasm_next_catch(b->module, &at);
        const struct label *label = target_label(b, read.label + 1);
        add_clause(b,
                   (struct catch_clause){.offset = table->offset,
                                         .tag = read.has_tag ? read.tag : ANY_TAG,
                                         .kept = read.keeps_ref ? KEPT_ABOVE : KEPT_NOWHERE,
                                         .edge = {.kind = label->kind,
                                                  .to = label->opener,
                                                  .label = (uint32_t)(label - b->labels.items)}});
    }
}

static void read_legacy_catch(struct builder *b, const struct wasm_instruction *instruction)
{
    add_branch(b, 0);
    label_at(b, 0)->active_try = label_at(b, 1)->active_try;
    add_clause(b, (struct catch_clause){.offset = instruction->offset,
                                        .tag = instruction->opcode == OP_CATCH ? instruction->index
                                                                               : ANY_TAG,
                                        .edge = {.kind = EDGE_FALLTHROUGH,
                                                 .to = (uint32_t)b->steps.count,
                                                 .label = (uint32_t)b->labels.count - 1}});
}

static void add_throw(struct builder *b, const struct wasm_step *step)
{
    struct throw_site site = {step->instruction.offset, label_at(b, 0)->active_try};
    add_edge(b, EDGE_THROW, 0, site.first_try);
    if (site.first_try != NO_TRY)
        b->has_failed |= !ARRAY_PUSH(&b->handlers.sites, site);
}

static void read_call(struct builder *b, struct wasm_step *step)
{
    const struct wasm_instruction *call = &step->instruction;
    const tapvm_signature *type = wasm_call_signature(b->module, call);
    uint32_t input_count = type->parameter_count + !opcode_is_direct_call(call->opcode);
    if (opcode_is_tail_call(call->opcode)) {
        add_edge(b, EDGE_TAIL_CALL, 0, 0);
        return end_block(step, input_count, 0);
    }
    add_edge(b, EDGE_AFTER_CALL, b->steps.count, 0);
    if (label_at(b, 0)->active_try != NO_TRY)
        add_throw(b, step);
    end_block(step, input_count, type->result_count);
}

/* The rule of each instruction: its stack effect, whether it ends a block, and its edges. */
static void read_step(struct builder *b, struct wasm_step *step)
{
    const struct wasm_instruction *instruction = &step->instruction;
    uint16_t arity = 0;
    switch (instruction->opcode) {
    case OP_BLOCK:
        return open_label(b, EDGE_FORWARD, instruction->block->result_count);
    case OP_LOOP:
        b->most_blocks++;
        open_label(b, EDGE_BACK, instruction->block->parameter_count);
        return add_edge(b, EDGE_LOOP_ENTRY, b->steps.count, 0);
    case OP_IF:
        open_label(b, EDGE_FORWARD, instruction->block->result_count);
        add_branch(b, 0);
        add_edge(b, EDGE_FALLTHROUGH, b->steps.count, 0);
        return end_block(step, 1, 0);
    case OP_ELSE:
        b->edges.items[b->labels.items[b->labels.count - 1].false_edge].to =
            (uint32_t)b->steps.count;
        add_branch(b, 0);
        return end_block(step, 0, 0);
    case OP_UNREACHABLE:
        return end_block(step, 0, 0);
    case OP_END:
        return close_label(b, step);
    case OP_BR:
        return end_block(step, add_branch(b, instruction->index), 0);
    case OP_BR_IF:
        arity = add_branch(b, instruction->index);
        add_edge(b, EDGE_FALLTHROUGH, b->steps.count, 0);
        return end_block(step, arity + 1, arity);
    case OP_BR_ON_NULL ... OP_BR_ON_NON_NULL:
    case OP_BR_ON_CAST ... OP_BR_ON_CAST_FAIL:
        /* With the reference, which only br_on_null's label does not take. */
        arity = add_branch(b, instruction->index) + (instruction->opcode == OP_BR_ON_NULL);
        add_edge(b, EDGE_FALLTHROUGH, b->steps.count, 0);
        return end_block(step, arity, arity - (instruction->opcode == OP_BR_ON_NON_NULL));
    case OP_BR_TABLE:
        for (uint32_t at = instruction->table.labels_offset; at < instruction->next_offset;)
            arity = add_branch(b, wasm_next_label(b->module, &at));
        return end_block(step, arity + 1, 0);
    case OP_RETURN:
        return end_block(step, add_branch(b, b->labels.count - 1), 0);
    case OP_CALL ... OP_RETURN_CALL_REF:
        return read_call(b, step);
    case OP_TRY:
        return open_try(b, instruction);
    case OP_TRY_TABLE:
        return read_try_table(b, instruction);
    case OP_CATCH:
    case OP_CATCH_ALL:
        read_legacy_catch(b, instruction);
        return end_block(step, 0, 0);
    case OP_DELEGATE:
        b->handlers.tries.items[label_at(b, 0)->own_try].outer =
            label_at(b, instruction->index + 1)->active_try;
        return close_label(b, step);
    case OP_THROW:
        add_throw(b, step);
        return end_block(step, wasm_tag_signature(b->module, instruction->index)->parameter_count,
                         0);
    case OP_THROW_REF:
        add_throw(b, step);
        return end_block(step, 1, 0);
    case OP_RETHROW:
        b->handlers.clauses.items[label_at(b, instruction->index)->last_clause].kept = KEPT_BELOW;
        add_throw(b, step);
        return end_block(step, 0, 0);
    case OP_MEMORY_ATOMIC_WAIT32:
    case OP_MEMORY_ATOMIC_WAIT64:
        add_edge(b, EDGE_AFTER_CALL, b->steps.count, 0);
        return end_block(step, opcode_effects[instruction->opcode].input_count, 1);
    default:
        step->input_count = (uint16_t)wasm_input_count(b->module, instruction);
        step->result_count = opcode_effects[instruction->opcode].result_count;
    }
}

static bool read_body(struct builder *b, uint32_t function)
{
    const struct wasm_function *body = &b->module->functions[function];
    /* Instructions average about two bytes, and few make an edge. */
    size_t likely_steps = (body->end_offset - body->code_offset) / 2 + 1;
    b->has_failed =
        !ARRAY_RESERVE(&b->steps, likely_steps) || !ARRAY_RESERVE(&b->edges, likely_steps / 4);
    open_label(b, EDGE_RETURN, wasm_function_signature(b->module, function)->result_count);
    for (uint32_t offset = body->code_offset; offset < body->end_offset && !b->has_failed;) {
        if (!ARRAY_RESERVE(&b->steps, b->steps.count + 1))
            return false;
        struct wasm_step *step = &b->steps.items[b->steps.count];
        *step = (struct wasm_step){0};
        wasm_decode(b->module, offset, &step->instruction);
        read_step(b, step);
        b->steps.count++;
        offset = step->instruction.next_offset;
        b->most_blocks += step->ends_block;
    }
    return !b->has_failed;
}

static void number_blocks(struct flow_graph *graph, uint32_t first_counter)
{
    struct basic_block *blocks = graph->blocks;
    blocks[0] = (struct basic_block){.predecessor = MANY_BLOCKS}; /* its callers */
    uint32_t count = 0, loop = NO_BLOCK;
    for (struct wasm_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        step->counter = first_counter + count;
        if (!step->ends_block)
            continue;
        while (loop != NO_BLOCK && step > blocks[loop - 1].last + blocks[loop - 1].last->span)
            loop = blocks[loop - 1].loop;
        blocks[count].last = step;
        blocks[count].loop = loop;
        blocks[count + 1] = (struct basic_block){.predecessor = NO_BLOCK, .opening = count};
        count++;
        if (step->instruction.opcode == OP_LOOP) {
            if (loop != NO_BLOCK)
                blocks[loop].holds_loop = true;
            loop = count;
        }
    }
    graph->block_count = count;
}

/* Makes the edge lead to a block in place of a step, and returns that. */
static inline struct basic_block *resolve_edge(struct flow_graph *graph, struct flow_edge *edge)
{
    if (edge->kind == EDGE_RETURN || edge->kind == EDGE_TAIL_CALL || edge->kind == EDGE_THROW) {
        edge->to = graph->block_count;
        return &graph->blocks[edge->to];
    }
    const struct wasm_step *named = &graph->steps[edge->to];
    const struct wasm_step *before = named + (edge->kind == EDGE_FORWARD ? named->span : 0);
    edge->to = flow_block_number(graph, before) + 1;
    if (before != named)
        graph->blocks[edge->to].opening = flow_block_number(graph, named);
    return &graph->blocks[edge->to];
}

/* A handler has no one predecessor, since the block that throws to it may also go on. */
static void reach_handlers(struct flow_graph *graph, uint32_t first_try)
{
    struct try_block *tries = graph->handlers.tries.items;
    const struct catch_clause *clauses = graph->handlers.clauses.items;
    for (uint32_t at = first_try; at != NO_TRY && !tries[at].is_reached; at = tries[at].outer) {
        tries[at].is_reached = true;
        for (uint32_t i = tries[at].first_clause; i != NO_CLAUSE; i = clauses[i].next)
            graph->blocks[clauses[i].edge.to].predecessor = MANY_BLOCKS;
    }
}

/* One pass settles reachability, since a back edge is reached only through its header. */
static void connect_blocks(struct flow_graph *graph, size_t edge_count)
{
    for (size_t i = 0; i < graph->handlers.clauses.count; i++)
        resolve_edge(graph, &graph->handlers.clauses.items[i].edge);
    for (struct flow_edge *edge = graph->edges; edge < graph->edges + edge_count; edge++) {
        const struct wasm_step *last = &graph->steps[edge->from];
        if (!last->ends_block) /* a `loop` that nothing targets */
            continue;
        edge->from = flow_block_number(graph, last);
        struct basic_block *from = &graph->blocks[edge->from], *to = resolve_edge(graph, edge);
        if (!from->edge_count++)
            from->edges = edge;
        if (from->predecessor == NO_BLOCK)
            continue;
        if (to->predecessor != edge->from)
            to->predecessor = to->predecessor == NO_BLOCK ? edge->from : MANY_BLOCKS;
        if (edge->kind == EDGE_THROW)
            reach_handlers(graph, edge->first_try);
    }
}

bool flow_graph_build(const struct wasm_module *module, uint32_t function, struct flow_graph *graph)
{
    struct builder b = {.module = module};
    bool is_read = read_body(&b, function);
    free(b.labels.items);
    *graph = (struct flow_graph){.steps = b.steps.items,
                                 .step_count = (uint32_t)b.steps.count,
                                 .edges = b.edges.items,
                                 .handlers = b.handlers};
    graph->blocks = is_read ? reallocarray(NULL, b.most_blocks + 1, sizeof(*graph->blocks)) : NULL;
    if (!graph->blocks)
        return false;
    number_blocks(graph, module->functions[function].first_counter);
    connect_blocks(graph, b.edges.count);
    return true;
}

void flow_graph_free(struct flow_graph *graph)
{
    free(graph->steps);
    free(graph->blocks);
    free(graph->edges);
    handlers_clear(&graph->handlers);
}

struct handlers *flow_find_handlers(const struct wasm_module *module, uint32_t function)
{
    struct flow_graph graph;
    struct handlers *handlers =
        flow_graph_build(module, function, &graph) ? malloc(sizeof(*handlers)) : NULL;
    if (handlers) {
        *handlers = graph.handlers;
        graph.handlers = (struct handlers){0};
    }
    flow_graph_free(&graph);
    return handlers;
}

uint32_t clause_types(const struct wasm_module *module, const struct catch_clause *clause,
                      tapvm_type types[static MOST_CAUGHT_VALUES])
{
    uint32_t count = 0;
    if (clause->kept == KEPT_BELOW)
        types[count++] = TAPVM_EXNREF;
    const tapvm_signature *tag =
        clause->tag == ANY_TAG ? NULL : wasm_tag_signature(module, clause->tag);
    for (uint32_t i = 0; tag && i < tag->parameter_count; i++)
        types[count++] = tag->parameters[i];
    if (clause->kept == KEPT_ABOVE)
        types[count++] = TAPVM_EXNREF;
    return count;
}

tapvm_instruction wasm_step_describe(const struct wasm_module *module, const struct wasm_step *step)
{
    tapvm_instruction described = {
        .opcode = &opcode_rows[step->instruction.opcode],
        .offset = step->instruction.offset,
        .input_count = step->input_count,
        .result_count = step->result_count,
    };
    described.immediate_count =
        wasm_raw_immediates(module, &step->instruction, described.immediates);
    return described;
}
