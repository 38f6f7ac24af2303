/* Emits blocks and branches. As in the interpreter, the stack is settled wherever a label opens. */
#include <stdlib.h>

#include "vm/llvm/emit/emitter.h"

static struct target *target_at(const struct emitter *e, uint32_t depth)
{
    return &e->scope->targets.items[e->scope->targets.count - 1 - depth];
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

/* Whether the edge from the end of one step's block to the block after another's has to count. */
static bool is_counted_edge(const struct emitter *e, const struct wasm_step *from,
                            const struct wasm_step *before)
{
    const struct chains *chains = e->scope->chains;
    return chains && chain_is_left(chains, from->counter - chains->first_counter,
                                   before ? before->counter + 1 - chains->first_counter : NO_BLOCK);
}

static void count_edge(struct emitter *e, const struct wasm_step *from,
                       const struct wasm_step *before)
{
    if (is_counted_edge(e, from, before))
        raise_block_counter(e, from->counter);
}

/* NULL where no chain goes on. */
static const struct wasm_step *end_of(const struct target *target)
{
    return target->opener && !is_loop(target) ? target->opener + target->opener->span : NULL;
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
static LLVMBasicBlockRef edge_to(struct emitter *e, struct target *target)
{
    if (!arity_of(target) && !is_counted_edge(e, e->scope->step, end_of(target)))
        return block_of(e, target);
    LLVMBasicBlockRef current = llvm.GetInsertBlock(e->builder);
    LLVMBasicBlockRef edge = new_block(e);
    llvm.PositionBuilderAtEnd(e->builder, edge);
    count_edge(e, e->scope->step, end_of(target));
    jump(e, target);
    llvm.PositionBuilderAtEnd(e->builder, current);
    return edge;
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
    return e->has_failed ? NULL : target_at(e, 0);
}

static void emit_loop(struct emitter *e)
{
    struct target *target = open_target(e);
    if (!target || !e->scope->step->ends_block)
        return;
    end_counted_block(e);
    llvm.BuildBr(e->builder, block_of(e, target));
    enter_block(e, target->block);
    emit_loop_safepoint(e);
    e->scope->loop_depth++;
}

static void branch_on(struct emitter *e, LLVMValueRef condition, LLVMBasicBlockRef if_true,
                      LLVMBasicBlockRef if_false)
{
    count_way(e, condition, true);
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

static void emit_br(struct emitter *e, struct target *target)
{
    end_counted_block(e);
    jump(e, target);
    e->is_reachable = false;
}

/* Once no branch goes round the dispatch loop, a local is live only where its value is used. */
static void emit_shortcut(struct emitter *e, const struct wasm_instruction *br)
{
    if (br->shortcut.kind == SHORTCUT_FORWARD)
        raise_block_counter(e, br->shortcut.skipped_counter);
    if (br->shortcut.kind != SHORTCUT_BACKWARD || !e->scope->after_end)
        return emit_br(e, target_at(e, br->index));
    end_counted_block(e);
    emit_shortcut_safepoint(e, target_at(e, br->index));
    raise_block_counter(e, br->shortcut.skipped_counter);
    llvm.BuildBr(e->builder, e->scope->after_end[br->shortcut.end_step]);
    e->is_reachable = false;
}

static void emit_br_if(struct emitter *e, struct target *target)
{
    LLVMValueRef condition = pop_condition(e);
    end_counted_block(e);
    LLVMBasicBlockRef taken = edge_to(e, target);
    LLVMBasicBlockRef not_taken = new_block(e);
    branch_on(e, condition, taken, not_taken);
    enter_block(e, not_taken);
}

static LLVMBasicBlockRef table_edge(struct emitter *e, uint32_t depth)
{
    struct target *target = target_at(e, depth);
    if (target->stub_table != e->scope->step) {
        target->stub_table = e->scope->step;
        target->stub = edge_to(e, target);
    }
    return target->stub;
}

static void emit_br_table(struct emitter *e)
{
    const struct wasm_instruction *table = &e->scope->step->instruction;
    LLVMValueRef index = pop_value(e);
    end_counted_block(e);
    uint32_t offset = table->table.labels_offset;
    uint32_t default_depth = 0;
    for (uint64_t i = 0; i <= table->table.count; i++)
        default_depth = wasm_next_label(e->wasm, &offset);
    count_way(e, index, table->table.count);
    LLVMValueRef choice =
        llvm.BuildSwitch(e->builder, index, table_edge(e, default_depth), table->table.count);
    ARRAY(uint32_t) times = {0};
    e->has_failed |= !ARRAY_PUSH(&times, times_gone(e, table->table.count));
    offset = table->table.labels_offset;
    for (uint32_t i = 0; i < table->table.count && !e->has_failed; i++) {
        uint32_t depth = wasm_next_label(e->wasm, &offset);
        if (depth == default_depth) {
            times.items[0] += times_gone(e, i);
            continue;
        }
        llvm.AddCase(choice, constant_i32(e, i), table_edge(e, depth));
        e->has_failed |= e->unit->moves_left < 0 || !ARRAY_PUSH(&times, times_gone(e, i));
    }
    if (!e->has_failed)
        set_branch_weights(e, choice, times.items, times.count);
    free(times.items);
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
    count_edge(e, target->opener, e->scope->step);
}

static void emit_else(struct emitter *e)
{
    if (e->is_reachable)
        emit_br(e, target_at(e, 0));
    begin_else_arm(e, target_at(e, 0));
}

static void emit_end(struct emitter *e)
{
    struct target *target = target_at(e, 0);
    if (e->is_reachable && e->scope->step->ends_block)
        end_counted_block(e);
    if (is_loop(target)) {
        e->scope->loop_depth -= target->opener->ends_block;
    } else if (target->block || target->else_arm) {
        if (e->is_reachable)
            jump(e, target);
        if (target->else_arm) {
            begin_else_arm(e, target);
            jump(e, target);
        }
        restart_at(e, target->block, target, target->signature->results,
                   target->signature->result_count);
        if (e->scope->after_end)
            e->scope->after_end[e->scope->step - e->scope->steps] = target->block;
    }
    e->scope->targets.count--;
}

void emit_control(struct emitter *e)
{
    const struct wasm_instruction *instruction = &e->scope->step->instruction;
    switch (instruction->opcode) {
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
        return emit_end(e);
    case OP_BR:
        return emit_shortcut(e, instruction);
    case OP_BR_IF:
        return emit_br_if(e, target_at(e, instruction->index));
    case OP_BR_TABLE:
        return emit_br_table(e);
    case OP_RETURN:
        return emit_br(e, e->scope->targets.items);
    default:
        open_target(e);
    }
}
