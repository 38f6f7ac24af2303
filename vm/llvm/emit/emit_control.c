/*
 * Emits blocks and branches. As in the interpreter, the stack is settled wherever a label opens.
 * The graph says where a branch goes; the stack of targets holds each label's height and IR.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "vm/llvm/emit/emitter.h"

/* Of one switch. Laying out a loop around it takes LLVM the cube of this. */
#define MOST_CASES 512

static struct target *innermost_target(const struct emitter *e)
{
    return &e->scope->targets.items[e->scope->targets.count - 1];
}

static const struct basic_block *current_block(const struct emitter *e)
{
    return flow_block(&e->scope->graph, e->scope->step);
}

static struct target *target_of(const struct emitter *e, const struct flow_edge *edge)
{
    return &e->scope->targets.items[edge->label];
}

static bool is_loop(const struct target *target)
{
    return target->opener && target->opener->instruction.opcode == OP_LOOP;
}

static uint32_t arity_of(const struct target *target)
{
    return is_loop(target) ? target->signature->parameter_count : target->signature->result_count;
}

static LLVMBasicBlockRef block_of(const struct emitter *e, struct target *target)
{
    if (!target->block)
        target->block = new_block(e);
    return target->block;
}

static void end_counted_block(struct emitter *e)
{
    const struct chains *chains = e->scope->chains;
    uint32_t counter = e->scope->step->counter;
    if (chains && !chains->blocks[counter - chains->first_counter].is_continued)
        raise_block_counter(e, counter);
}

static bool is_counted_edge(const struct emitter *e, const struct flow_edge *edge)
{
    return e->scope->chains && chain_is_left(e->scope->chains, edge);
}

static void count_edge(struct emitter *e, const struct flow_edge *edge)
{
    if (is_counted_edge(e, edge))
        raise_block_counter(e, e->scope->chains->first_counter + edge->from);
}

/* Leaves the model as it was, since the code that follows may be another path. */
static void jump(struct emitter *e, struct target *target)
{
    struct scope *scope = e->scope;
    uint32_t first = scope->height - arity_of(target);
    for (uint32_t i = 0; i < arity_of(target); i++)
        if (scope->stack[first + i].ir || first != target->height)
            write_operand(e, target->height + i, scope->stack[first + i].type,
                          read_operand(e, scope, first + i));
    llvm.BuildBr(e->builder, block_of(e, target));
}

/* A block that takes the branch, with its values. */
static LLVMBasicBlockRef emit_edge(struct emitter *e, const struct flow_edge *edge)
{
    struct target *target = target_of(e, edge);
    if (!arity_of(target) && !is_counted_edge(e, edge))
        return block_of(e, target);
    LLVMBasicBlockRef current = llvm.GetInsertBlock(e->builder);
    LLVMBasicBlockRef taken = new_block(e);
    llvm.PositionBuilderAtEnd(e->builder, taken);
    count_edge(e, edge);
    jump(e, target);
    llvm.PositionBuilderAtEnd(e->builder, current);
    return taken;
}

/* NULL without memory. */
static struct target *open_target(struct emitter *e)
{
    struct scope *scope = e->scope;
    const tapvm_signature *signature = scope->step->instruction.block;
    settle_values(e);
    struct target target = {.opener = scope->step,
                            .signature = signature,
                            .height = scope->height - signature->parameter_count};
    e->has_failed |= !ARRAY_PUSH(&scope->targets, target);
    return e->has_failed ? NULL : innermost_target(e);
}

static void emit_loop(struct emitter *e)
{
    struct target *target = open_target(e);
    if (!target || !e->scope->step->ends_block)
        return;
    end_counted_block(e);
    e->unit->loops++;
    bool is_idle = is_idle_inlined_loop(e->scope);
    bool has_entry = !is_idle && emit_affine_turns(e);
    llvm.BuildBr(e->builder, block_of(e, target));
    enter_block(e, target->block);
    if (has_entry)
        return emit_shortcut_safepoint(e, target);
    emit_loop_safepoint(e);
    if (!is_idle)
        consider_unrolling(e, target);
}

static void branch_on(struct emitter *e, LLVMValueRef condition, LLVMBasicBlockRef if_true,
                      LLVMBasicBlockRef if_false)
{
    uint32_t times[] = {times_gone(e, true), times_gone(e, false)};
    set_branch_weights(e, llvm.BuildCondBr(e->builder, condition, if_true, if_false), times,
                       COUNT_OF(times));
}

static void emit_if(struct emitter *e)
{
    LLVMValueRef condition = pop_condition(e);
    struct target *target = open_target(e);
    if (!target)
        return;
    end_counted_block(e);
    LLVMBasicBlockRef then_arm = new_block(e);
    target->else_arm = new_block(e);
    branch_on(e, condition, then_arm, target->else_arm);
    enter_block(e, then_arm);
}

/* Once no branch goes round the dispatch loop, a local is live only where its value is used. */
static void emit_br(struct emitter *e)
{
    const struct basic_block *block = current_block(e);
    const struct flow_edge *edge = block->edges;
    uint32_t skipped_counter = e->scope->graph.steps->counter + block->skipped;
    if (edge->kind == EDGE_THREADED && edge->to > edge->from)
        raise_block_counter(e, skipped_counter);
    end_counted_block(e);
    if (edge->kind == EDGE_THREADED && edge->to <= edge->from && e->scope->joins) {
        emit_shortcut_safepoint(e, target_of(e, edge));
        raise_block_counter(e, skipped_counter);
        llvm.BuildBr(e->builder, e->scope->joins[edge->to]);
    } else {
        jump(e, target_of(e, edge));
    }
    e->is_reachable = false;
}

static void emit_br_if(struct emitter *e, LLVMValueRef condition)
{
    end_counted_block(e);
    LLVMBasicBlockRef taken = emit_edge(e, current_block(e)->edges);
    LLVMBasicBlockRef not_taken = new_block(e);
    branch_on(e, condition, taken, not_taken);
    enter_block(e, not_taken);
}

static void emit_reference_branch(struct emitter *e, const struct wasm_instruction *branch)
{
    tapvm_type type = e->scope->stack[e->scope->height - 1].type;
    LLVMValueRef reference = pop_value(e);
    LLVMValueRef condition = branch->opcode >= OP_BR_ON_CAST
                                 ? reference_is(e, reference, branch->cast.target)
                                 : is_null_reference(e, reference);
    if (branch->opcode == OP_BR_ON_NON_NULL || branch->opcode == OP_BR_ON_CAST_FAIL)
        condition = llvm.BuildNot(e->builder, condition, "");
    if (branch->opcode != OP_BR_ON_NULL)
        push_value(e, type, reference);
    emit_br_if(e, condition);
    if (branch->opcode == OP_BR_ON_NULL)
        push_value(e, type, reference);
    else if (branch->opcode == OP_BR_ON_NON_NULL)
        drop_values(e, 1);
}

static LLVMBasicBlockRef table_edge(struct emitter *e, const struct flow_edge *edge)
{
    struct target *target = target_of(e, edge);
    if (target->stub_table != e->scope->step) {
        target->stub_table = e->scope->step;
        target->stub = emit_edge(e, edge);
    }
    return target->stub;
}

/* For the cases from `first` to before `end`, and the default. Returns how often they ran. */
static uint32_t emit_switch(struct emitter *e, LLVMValueRef index, uint32_t first, uint32_t end)
{
    uint32_t count = e->scope->step->instruction.table.count;
    const struct flow_edge *edges = current_block(e)->edges, *fallback = &edges[count];
    LLVMValueRef choice = llvm.BuildSwitch(e->builder, index, table_edge(e, fallback), end - first);
    uint32_t times[MOST_CASES + 1] = {end == count ? times_gone(e, count) : 0}, ways = 1;
    for (uint32_t i = first; i < end && e->unit->moves_left >= 0; i++) {
        if (edges[i].label == fallback->label) {
            times[0] += times_gone(e, i);
            continue;
        }
        llvm.AddCase(choice, constant_i32(e, i), table_edge(e, &edges[i]));
        times[ways++] = times_gone(e, i);
    }
    set_branch_weights(e, choice, times, ways);
    uint32_t total = 0;
    while (ways)
        total += times[--ways];
    return total;
}

/* The last group is the default, and takes any larger index too. */
static void emit_switch_of_switches(struct emitter *e, LLVMValueRef index, uint32_t count)
{
    uint32_t groups = howmany(count, MOST_CASES);
    uint32_t *times = calloc(groups, sizeof(*times));
    e->has_failed |= !times;
    LLVMBasicBlockRef last = new_block(e);
    LLVMValueRef choice = llvm.BuildSwitch(
        e->builder, apply(e, LLVMUDiv, index, constant_i32(e, MOST_CASES)), last, groups - 1);
    for (uint32_t i = 0; times && i < groups; i++) {
        LLVMBasicBlockRef block = i + 1 < groups ? new_block(e) : last;
        if (block != last)
            llvm.AddCase(choice, constant_i32(e, i), block);
        enter_block(e, block);
        times[(i + 1) % groups] =
            emit_switch(e, index, i * MOST_CASES, MIN((i + 1) * MOST_CASES, count));
    }
    if (times)
        set_branch_weights(e, choice, times, groups);
    free(times);
}

static void emit_br_table(struct emitter *e)
{
    uint32_t count = e->scope->step->instruction.table.count;
    LLVMValueRef index = pop_value(e);
    end_counted_block(e);
    if (count > MOST_CASES)
        emit_switch_of_switches(e, index, count);
    else
        emit_switch(e, index, 0, count);
    e->is_reachable = false;
}

static void restart_at(struct emitter *e, LLVMBasicBlockRef block, const struct target *target,
                       const tapvm_type *types, uint32_t count)
{
    enter_block(e, block);
    e->is_reachable = true;
    drop_values(e, e->scope->height - target->height);
    for (uint32_t i = 0; i < count; i++)
        push_value(e, types[i], NULL);
    begin_site(e, 0);
}

static void begin_else_arm(struct emitter *e, struct target *target)
{
    restart_at(e, target->else_arm, target, target->signature->parameters,
               target->signature->parameter_count);
    target->else_arm = NULL;
    count_edge(e, flow_block(&e->scope->graph, target->opener)->edges);
}

static void emit_else(struct emitter *e)
{
    if (e->is_reachable)
        emit_br(e);
    begin_else_arm(e, innermost_target(e));
}

static void emit_catch(struct emitter *e)
{
    if (e->is_reachable)
        emit_br(e);
    uint32_t clause =
        handlers_clause_at(&e->scope->graph.handlers, e->scope->step->instruction.offset);
    LLVMBasicBlockRef block = clause_block(e, clause);
    if (!block)
        return;
    struct target *target = innermost_target(e);
    restart_at(e, block, target, NULL, 0);
    tapvm_type types[MOST_CAUGHT_VALUES];
    uint32_t count = receive_caught(e, clause, target->height, types);
    for (uint32_t i = 0; i < count; i++)
        push_value(e, types[i], NULL);
}

static void emit_table_clauses(struct emitter *e, const struct wasm_instruction *try_table)
{
    const struct handlers *handlers = &e->scope->graph.handlers;
    LLVMBasicBlockRef current = llvm.GetInsertBlock(e->builder), block;
    for (uint32_t clause = handlers_clause_at(handlers, try_table->offset);
         clause != NO_CLAUSE && e->unit->moves_left >= 0 && (block = clause_block(e, clause));
         clause = handlers->clauses.items[clause].next) {
        struct target *target = target_of(e, &handlers->clauses.items[clause].edge);
        tapvm_type types[MOST_CAUGHT_VALUES];
        llvm.PositionBuilderAtEnd(e->builder, block);
        receive_caught(e, clause, target->height, types);
        llvm.BuildBr(e->builder, block_of(e, target));
    }
    llvm.PositionBuilderAtEnd(e->builder, current);
}

/* Goes back to the loop's first step for another copy, or closes the loop. */
static void end_copy(struct emitter *e, struct target *loop)
{
    struct scope *scope = e->scope;
    const tapvm_signature *signature = loop->signature;
    struct target after = {
        .signature = signature, .height = loop->height, .block = loop->unrolling.after};
    if (e->is_reachable)
        jump(e, &after);
    loop->unrolling.after = after.block;
    if (loop->block && wants_another_copy(e, &loop->unrolling)) {
        scope->step = loop->opener;
        restart_at(e, loop->block, loop, signature->parameters, signature->parameter_count);
        loop->block = NULL;
        for (size_t i = 0; i < scope->targets.count; i++)
            scope->targets.items[i].stub_table = NULL;
        return;
    }
    if (loop->block) {
        enter_block(e, loop->block);
        llvm.BuildBr(e->builder, loop->unrolling.head);
    }
    e->is_reachable = false;
    if (after.block)
        restart_at(e, after.block, loop, signature->results, signature->result_count);
    scope->targets.count--;
}

static void emit_end(struct emitter *e)
{
    struct target *target = innermost_target(e);
    if (target->unrolling.head)
        return end_copy(e, target);
    enum opcode opener = target->opener ? target->opener->instruction.opcode : OP_BLOCK;
    if (opener == OP_TRY_TABLE)
        emit_table_clauses(e, &target->opener->instruction);
    /* A legacy catch may hold its exception below the results, which a jump leaves behind. */
    if (opener == OP_TRY && e->is_reachable && e->scope->step->ends_block)
        block_of(e, target);
    if (e->is_reachable && e->scope->step->ends_block)
        end_counted_block(e);
    if (!is_loop(target) && (target->block || target->else_arm)) {
        if (e->is_reachable)
            jump(e, target);
        if (target->else_arm) {
            begin_else_arm(e, target);
            jump(e, target);
        }
        restart_at(e, target->block, target, target->signature->results,
                   target->signature->result_count);
        if (e->scope->joins)
            e->scope->joins[flow_block_number(&e->scope->graph, e->scope->step) + 1] =
                target->block;
    }
    e->scope->targets.count--;
}

void emit_control(struct emitter *e)
{
    switch (e->scope->step->instruction.opcode) {
    case OP_UNREACHABLE:
        e->is_reachable = false;
        return emit_trap(e, TRAP_UNREACHABLE);
    case OP_LOOP:
        return emit_loop(e);
    case OP_IF:
        return emit_if(e);
    case OP_ELSE:
        return emit_else(e);
    case OP_END:
    case OP_DELEGATE:
        return emit_end(e);
    case OP_CATCH:
    case OP_CATCH_ALL:
        return emit_catch(e);
    case OP_THROW ... OP_THROW_REF:
        return emit_throw(e);
    case OP_BR:
    case OP_RETURN:
        return emit_br(e);
    case OP_BR_IF:
        return emit_br_if(e, pop_condition(e));
    case OP_BR_ON_NULL ... OP_BR_ON_NON_NULL:
    case OP_BR_ON_CAST ... OP_BR_ON_CAST_FAIL:
        return emit_reference_branch(e, &e->scope->step->instruction);
    case OP_BR_TABLE:
        return emit_br_table(e);
    default:
        open_target(e);
    }
}
