/* The translator's model of the operand stack and of the accumulators. */
#include <sys/param.h>

#include "vm/interp/translate/translator.h"

/* Bounds the search that each write to a local makes. */
#define MOST_UNSETTLED 16

uint32_t slot_of_local(uint32_t index)
{
    return (uint32_t)(offsetof(struct frame, slots) + index * sizeof(union slot));
}

uint32_t slot_at_height(const struct translator *t, uint32_t height)
{
    return slot_of_local(t->local_count + height);
}

void push(struct translator *t, struct operand operand)
{
    if (t->height - t->settled == MOST_UNSETTLED)
        settle(t, &t->stack[t->settled++]);
    operand.home = slot_at_height(t, t->height);
    t->stack[t->height++] = operand;
}

void push_settled(struct translator *t, const tapvm_type *types, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        push(t, (struct operand){.slot = slot_at_height(t, t->height), .type = types[i]});
}

void truncate_stack(struct translator *t, uint32_t height)
{
    t->height = height;
    t->settled = MIN(t->settled, height);
    t->described = MIN(t->described, height);
}

struct operand pop(struct translator *t)
{
    truncate_stack(t, t->height - 1);
    return t->stack[t->height];
}

void emit_copy(struct translator *t, uint32_t to, const struct operand *from)
{
    if (from->slot == to && !from->is_wrapped)
        return;
    if (from->slot == NO_SLOT) {
        emit_op(t, op_constant);
        emit_cell(t, to);
        emit_wide(t, from->bits);
    } else {
        op_handler *whole = from->type == TAPVM_V128 ? op_vector_copy : op_copy;
        emit_op(t, from->is_wrapped ? op_copy_low : whole);
        emit_cell(t, to);
        emit_cell(t, from->slot);
    }
    if (t->acc_slot == to)
        t->acc_slot = NO_SLOT;
}

void settle(struct translator *t, struct operand *operand)
{
    emit_copy(t, operand->home, operand);
    operand->slot = operand->home;
    operand->is_wrapped = false;
}

void settle_all(struct translator *t)
{
    while (t->settled < t->height)
        settle(t, &t->stack[t->settled++]);
}

uint32_t exact_slot(struct translator *t, struct operand *operand)
{
    if (operand->slot == NO_SLOT || operand->is_wrapped)
        settle(t, operand);
    return operand->slot;
}

void release_local(struct translator *t, uint32_t index)
{
    for (uint32_t i = t->settled; i < t->height; i++)
        if (t->stack[i].slot == slot_of_local(index))
            settle(t, &t->stack[i]);
}

/* Each float type has its own accumulator, and all the rest share one. */
static tapvm_type accumulator_for(tapvm_type type)
{
    return type == TAPVM_F32 || type == TAPVM_F64 ? type : TAPVM_I64;
}

enum place place_of(const struct translator *t, const struct operand *operand, tapvm_type type)
{
    if (operand->slot == NO_SLOT)
        return IN_CODE;
    return operand->slot == t->acc_slot && accumulator_for(type) == t->acc_type ? IN_ACC : IN_SLOT;
}

void emit_input(struct translator *t, const struct operand *operand, tapvm_type type,
                enum place place)
{
    if (place == IN_SLOT)
        emit_cell(t, operand->slot);
    else if (place == IN_CODE && (type == TAPVM_I32 || type == TAPVM_F32))
        emit_cell(t, (uint32_t)operand->bits);
    else if (place == IN_CODE)
        emit_wide(t, operand->bits);
}

struct result plan_result(struct translator *t)
{
    const struct wasm_step *next = fusable_next(t);
    if (!next ||
        (next->instruction.opcode != OP_LOCAL_SET && next->instruction.opcode != OP_LOCAL_TEE))
        return (struct result){.slot = slot_at_height(t, t->height)};
    release_local(t, next->instruction.index);
    return (struct result){.slot = slot_of_local(next->instruction.index), .fused = next};
}

void finish_result(struct translator *t, struct result result, tapvm_type type, tapvm_type acc_type)
{
    t->acc_slot = type == TAPVM_V128 ? NO_SLOT : result.slot;
    t->acc_type = accumulator_for(acc_type);
    if (result.fused)
        t->step = result.fused;
    if (!result.fused || result.fused->instruction.opcode == OP_LOCAL_TEE)
        push(t, (struct operand){.slot = result.slot, .type = type});
}
