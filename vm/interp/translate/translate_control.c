/*
 * Translates blocks and branches. A label's values travel in the slots just above its height, and
 * all below that is settled when the label opens, so every path to it agrees on the layout.
 * The graph says where a branch goes; the stack of labels holds that layout and the cells to patch.
 */
#include "vm/interp/translate/translator.h"

static struct label *innermost_label(struct translator *t)
{
    return &t->labels.items[t->labels.count - 1];
}

/* Of one of the edges from the current step. */
static struct label *label_of_edge(struct translator *t, uint32_t edge)
{
    return &t->labels.items[flow_block(&t->graph, t->step)->edges[edge].label];
}

static uint32_t arity_of(const struct label *label)
{
    return label->opcode == OP_LOOP ? label->signature->parameter_count
                                    : label->signature->result_count;
}

static uint32_t here(const struct translator *t)
{
    return (uint32_t)t->cells.count;
}

static cell distance(uint32_t from, uint32_t to)
{
    return (to - from) * (cell)sizeof(cell);
}

static void emit_pending_target(struct translator *t, uint32_t *chain)
{
    uint32_t link = here(t);
    emit_cell(t, *chain);
    *chain = link;
}

static void emit_target(struct translator *t, struct label *label)
{
    if (label->opcode == OP_LOOP)
        emit_cell(t, distance(here(t), label->start));
    else
        emit_pending_target(t, &label->branches);
}

/* Makes the branches of a chain land here. */
static void bind(struct translator *t, uint32_t *chain)
{
    if (!*chain)
        return;
    t->is_reachable = true;
    t->acc_slot = NO_SLOT;
    while (*chain && !t->has_failed) {
        cell *link = &t->cells.items[*chain];
        uint32_t next = *link;
        *link = distance(*chain, here(t));
        *chain = next;
    }
    *chain = 0;
}

/* Before a branch: several values move as one range, so they must be in their own slots. */
static void prepare_values(struct translator *t, const struct label *label)
{
    if (arity_of(label) > 1)
        settle_all(t);
}

static bool needs_moves(const struct translator *t, const struct label *label)
{
    if (!arity_of(label))
        return false;
    const struct operand *first = &t->stack[t->height - arity_of(label)];
    return first->slot != slot_at_height(t, label->height) || first->is_wrapped;
}

/* Leaves the model as it was, since the code that follows may be another path. */
static void emit_moves(struct translator *t, const struct label *label)
{
    if (!needs_moves(t, label))
        return;
    const struct operand *first = &t->stack[t->height - arity_of(label)];
    if (arity_of(label) == 1)
        return emit_copy(t, slot_at_height(t, label->height), first);
    emit_op(t, op_move);
    emit_cell(t, slot_at_height(t, label->height));
    emit_cell(t, first->slot);
    emit_cell(t, arity_of(label));
}

static void emit_detour(struct translator *t, struct label *label)
{
    emit_moves(t, label);
    emit_op(t, jump_op.plain);
    emit_target(t, label);
}

static void open_label(struct translator *t, enum opcode opcode, const tapvm_signature *signature,
                       uint32_t height)
{
    struct label label = {
        .opcode = opcode, .signature = signature, .height = height, .start = here(t)};
    if (!ARRAY_PUSH(&t->labels, label))
        t->has_failed = true;
}

void open_function_label(struct translator *t)
{
    open_label(t, OP_BLOCK, t->function->signature, 0);
}

static void translate_block(struct translator *t)
{
    const struct wasm_instruction *block = &t->step->instruction;
    settle_all(t);
    bool is_target = block->opcode == OP_LOOP && t->step->ends_block;
    if (is_target) {
        emit_count(t, t->step->counter);
        mark_position(t, AT_LOOP, block->offset);
        t->acc_slot = NO_SLOT;
    }
    open_label(t, block->opcode, block->block, t->height - block->block->parameter_count);
    if (!is_target || t->has_failed)
        return;
    if (t->code->needs & NEEDS_STEPPING) {
        emit_op(t, op_settle);
    } else if (t->function->module->engine->tiering != TAPVM_TIERING_INTERPRETED &&
               enters_loop_nest(flow_block(&t->graph, t->step))) {
        emit_op(t, op_outer_loop);
        emit_cell(t, block->offset);
    }
}

/* All but the target. */
static void emit_test(struct translator *t, struct test *test, bool negated)
{
    if (test->is_cast) {
        emit_terminator(t, &cast_branch_ops[(test->condition ^ negated) == IF_I64_EQ]);
        emit_cell(t, test->left.slot);
        return emit_cast_type(t);
    }
    enum place places[2];
    place_pair(t, &test->left, &test->right, test->type, places);
    emit_terminator(t, &branch_ops[test->condition ^ negated][places[0]][places[1]]);
    emit_input(t, &test->left, test->type, places[0]);
    emit_input(t, &test->right, test->type, places[1]);
}

static void translate_if(struct translator *t, struct test *test)
{
    translate_block(t);
    if (t->has_failed)
        return;
    emit_test(t, test, true);
    emit_pending_target(t, &innermost_label(t)->else_jump);
}

void translate_branch_on(struct translator *t, struct test test)
{
    if (t->step->instruction.opcode == OP_IF)
        return translate_if(t, &test);
    struct label *label = label_of_edge(t, 0);
    prepare_values(t, label);
    if (!needs_moves(t, label)) {
        emit_test(t, &test, false);
        return emit_target(t, label);
    }
    uint32_t not_taken = 0;
    emit_test(t, &test, true);
    emit_pending_target(t, &not_taken);
    emit_detour(t, label);
    bind(t, &not_taken);
}

/* `ends_block` is false where branches meet at the function's end, each already counted. */
static void emit_return(struct translator *t, bool ends_block)
{
    uint32_t count = t->function->signature->result_count;
    const struct terminator *op = &return_none_op;
    struct operand *first = &t->stack[t->height - count];
    enum place place = IN_SLOT;
    bool takes_whole_slots = count > 1 || (count && first->type == TAPVM_V128);
    if (takes_whole_slots) {
        settle_all(t);
        op = &return_many_op;
    } else if (count) {
        exact_slot(t, first);
        place = place_of(t, first, TAPVM_I64);
        op = &return_one_ops[place];
    }
    if (ends_block)
        emit_terminator(t, op);
    else
        emit_op(t, op->plain);
    if (count)
        emit_input(t, first, TAPVM_I64, place);
    if (takes_whole_slots)
        emit_cell(t, count);
    t->is_reachable = false;
}

static bool fires_function_return(const struct translator *t)
{
    return t->code->needs & TAPVM_NEEDS_ENTER;
}

static void translate_br(struct translator *t, struct label *label)
{
    if (label == t->labels.items && !fires_function_return(t))
        return emit_return(t, true);
    prepare_values(t, label);
    emit_moves(t, label);
    emit_terminator(t, &jump_op);
    emit_target(t, label);
    t->is_reachable = false;
}

static void translate_br_table(struct translator *t)
{
    const struct wasm_instruction *table = &t->step->instruction;
    struct operand index = pop(t);
    if (index.slot == NO_SLOT)
        settle(t, &index);
    prepare_values(t, label_of_edge(t, 0));
    enum place place = place_of(t, &index, TAPVM_I32);
    emit_terminator(t, &table_jump_ops[place]);
    emit_input(t, &index, TAPVM_I32, place);
    emit_cell(t, table->table.count);

    /* A target whose values must move goes through a stub after the table, one for each label. */
    uint32_t first_target = here(t);
    for (uint32_t i = 0; i <= table->table.count; i++) {
        struct label *label = label_of_edge(t, i);
        if (needs_moves(t, label))
            emit_cell(t, 0);
        else
            emit_target(t, label);
    }
    for (uint32_t at = first_target; at <= first_target + table->table.count; at++) {
        struct label *label = label_of_edge(t, at - first_target);
        if (!needs_moves(t, label) || t->has_failed)
            continue;
        if (label->stub_table != table->offset) {
            label->stub_table = table->offset;
            label->stub = here(t);
            emit_detour(t, label);
        }
        t->cells.items[at] = distance(at, label->stub);
    }
    t->is_reachable = false;
}

static void restart_stack(struct translator *t, const struct label *label, const tapvm_type *types,
                          uint32_t count)
{
    truncate_stack(t, label->height);
    push_settled(t, types, count);
}

static void translate_else(struct translator *t)
{
    struct label *label = innermost_label(t);
    if (t->is_reachable)
        translate_br(t, label);
    bind(t, &label->else_jump);
    restart_stack(t, label, label->signature->parameters, label->signature->parameter_count);
}

static void set_landing(struct translator *t, uint32_t clause, const struct label *label)
{
    t->code->landings[clause] = (struct landing){here(t), slot_at_height(t, label->height)};
}

/* Each clause lands on a jump to its label, which polls as any other does. */
static void translate_try_table(struct translator *t)
{
    const struct handlers *handlers = &t->graph.handlers;
    uint32_t clause = handlers_clause_at(handlers, t->step->instruction.offset), body = 0;
    translate_block(t);
    if (clause == NO_CLAUSE || t->has_failed)
        return;
    emit_op(t, jump_op.plain);
    emit_pending_target(t, &body);
    for (; clause != NO_CLAUSE; clause = handlers->clauses.items[clause].next) {
        struct label *label = &t->labels.items[handlers->clauses.items[clause].edge.label];
        set_landing(t, clause, label);
        emit_op(t, jump_op.plain);
        emit_target(t, label);
    }
    bind(t, &body);
}

static void translate_catch(struct translator *t)
{
    struct label *label = innermost_label(t);
    if (t->is_reachable)
        translate_br(t, label);
    uint32_t number = handlers_clause_at(&t->graph.handlers, t->step->instruction.offset);
    const struct catch_clause *clause = &t->graph.handlers.clauses.items[number];
    set_landing(t, number, label);
    t->is_reachable = true;
    t->acc_slot = NO_SLOT;
    label->holds_exception = clause->kept == KEPT_BELOW;
    tapvm_type types[MOST_CAUGHT_VALUES];
    restart_stack(t, label, types, clause_types(t->wasm, clause, types));
}

static void translate_throw(struct translator *t)
{
    const struct wasm_instruction *instruction = &t->step->instruction;
    uint32_t height = t->height - t->step->input_count;
    if (instruction->opcode == OP_RETHROW)
        height = t->labels.items[t->labels.count - 1 - instruction->index].height;
    settle_all(t);
    emit_terminator(t, instruction->opcode == OP_THROW ? &throw_op : &rethrow_op);
    emit_cell(t, slot_at_height(t, height));
    if (instruction->opcode == OP_THROW)
        emit_cell(t, instruction->index);
    mark_last_position(t);
}

static void translate_end(struct translator *t)
{
    struct label *label = innermost_label(t);
    bool ends_function = t->labels.count == 1;
    if (t->is_reachable && label->holds_exception)
        translate_br(t, label);
    if (t->is_reachable && ends_function && !fires_function_return(t))
        emit_return(t, true);
    bool is_merge = label->branches || label->else_jump;
    if (t->is_reachable && is_merge)
        settle_all(t);
    if (t->is_reachable && t->step->ends_block)
        emit_count(t, t->step->counter);
    if (is_merge) {
        bind(t, &label->branches);
        bind(t, &label->else_jump);
        restart_stack(t, label, label->signature->results, label->signature->result_count);
    }
    t->labels.count--;
    if (!t->is_reachable || !ends_function)
        return;
    if (fires_function_return(t))
        emit_site(t, SITE_FUNCTION_RETURN, AT_LEAVING);
    emit_return(t, false);
}

void translate_control(struct translator *t)
{
    const struct basic_block *block = flow_block(&t->graph, t->step);
    switch (t->step->instruction.opcode) {
    case OP_UNREACHABLE:
        mark_fault(t);
        emit_op(t, op_unreachable);
        t->is_reachable = false;
        return;
    case OP_IF:
    case OP_BR_IF:
        return translate_branch_on(
            t, (struct test){.condition = IF_I32_NE, .left = pop(t), .type = TAPVM_I32});
    case OP_ELSE:
        return translate_else(t);
    case OP_END:
    case OP_DELEGATE:
        return translate_end(t);
    case OP_TRY_TABLE:
        return translate_try_table(t);
    case OP_CATCH:
    case OP_CATCH_ALL:
        return translate_catch(t);
    case OP_THROW ... OP_THROW_REF:
        return translate_throw(t);
    case OP_BR:
    case OP_RETURN:
        if (block->edges->kind == EDGE_THREADED && block->edges->to > block->edges->from)
            emit_count(t, t->graph.blocks[block->skipped].last->counter);
        return translate_br(t, label_of_edge(t, 0));
    case OP_BR_ON_NULL ... OP_BR_ON_NON_NULL:
    case OP_BR_ON_CAST ... OP_BR_ON_CAST_FAIL:
        return translate_reference_branch(t);
    case OP_BR_TABLE:
        return translate_br_table(t);
    default:
        return translate_block(t);
    }
}
