/* Moves the baseline compiler's operands to where an instruction needs them. */
#include "vm/baseline/lowering_state.h"

static unsigned register_holding(const struct lowering *l, const struct operand *operand)
{
    if (operand->kind == IN_SLOT)
        return cache_find(l, operand->slot);
    return operand->kind == IN_REGISTER ? operand->reg : NO_REGISTER;
}

static unsigned lock(struct lowering *l, unsigned reg)
{
    l->locked |= register_bit(reg);
    l->last_use[reg] = l->step->instruction.offset;
    return reg;
}

static bool is_in_slot(const struct operand *operand, uint32_t slot)
{
    return operand->kind == IN_SLOT && operand->slot == slot;
}

static bool is_local(const struct lowering *l, const struct operand *operand)
{
    return operand->kind == IN_SLOT && operand->slot < l->local_count;
}

static bool fits_immediate(const struct operand *operand, unsigned bytes)
{
    return operand->kind == IS_CONSTANT &&
           (bytes < WORD_BYTES || (int64_t)operand->bits == (int32_t)operand->bits);
}

void operands_drop_to(struct lowering *l, uint32_t height)
{
    while (l->height > height)
        operand_pop(l);
    l->locked = 0;
}

struct comparison pop_comparison(struct lowering *l)
{
    struct operand top = operand_pop(l);
    if (top.kind == IS_COMPARISON)
        return l->comparison;
    struct place value =
        top.kind == IS_CONSTANT ? in_register(operand_register(l, &top)) : operand_place(l, &top);
    return (struct comparison){IF_NOT_EQUAL, (uint8_t)value_bytes(top.type), value, immediate(0)};
}

void evaluate_comparison(struct lowering *l)
{
    if (!l->height || l->stack[l->height - 1].kind != IS_COMPARISON)
        return;
    tapvm_type type = operand_pop(l).type;
    enum condition condition = asm_compare(&l->code, l->comparison);
    l->locked = 0;
    unsigned reg = register_take(l, type);
    asm_set_if(&l->code, condition, reg);
    push_register(l, type, reg);
    l->locked = 0;
}

void operand_load(struct lowering *l, unsigned to, const struct operand *operand)
{
    unsigned reg = register_holding(l, operand);
    if (reg != NO_REGISTER)
        asm_move(&l->code, to, reg);
    else if (operand->kind == IS_CONSTANT)
        asm_constant(&l->code, to, operand->bits);
    else
        asm_load(&l->code, to, slot_place(l, operand->slot), slot_bytes(operand->type));
}

void operand_store(struct lowering *l, struct place to, const struct operand *operand,
                   unsigned bytes)
{
    if (fits_immediate(operand, bytes))
        return asm_store(&l->code, to, immediate((int64_t)operand->bits), bytes);
    unsigned reg = register_holding(l, operand);
    if (reg == NO_REGISTER) {
        reg = bytes == VECTOR_BYTES ? VECTOR_SCRATCH : SCRATCH;
        operand_load(l, reg, operand);
    } else if (operand->type == TAPVM_F32 && bytes == WORD_BYTES) {
        /* A slot has zeros above it, and a vector register need not. */
        asm_load(&l->code, SCRATCH, in_register(reg), sizeof(float));
        reg = SCRATCH;
    }
    asm_store(&l->code, to, in_register(reg), bytes);
}

void operand_copy(struct lowering *l, uint32_t height, const struct operand *operand)
{
    if (!is_in_slot(operand, l->local_count + height))
        operand_store(l, operand_slot(l, height), operand, slot_bytes(operand->type));
}

unsigned operand_writable(struct lowering *l, struct operand *operand)
{
    if (operand->kind != IN_REGISTER) {
        /* If this takes the register that caches it, its slot still has it. */
        unsigned reg = register_take(l, operand->type);
        operand_load(l, reg, operand);
        *operand =
            (struct operand){.kind = IN_REGISTER, .type = operand->type, .reg = (uint8_t)reg};
    }
    return operand->reg;
}

unsigned operand_register(struct lowering *l, struct operand *operand)
{
    unsigned reg = register_holding(l, operand);
    if (reg != NO_REGISTER)
        return lock(l, reg);
    if (!is_local(l, operand))
        return operand_writable(l, operand);
    reg = register_take(l, operand->type);
    operand_load(l, reg, operand);
    cache_add(l, reg, operand->slot);
    return reg;
}

struct place operand_place(struct lowering *l, struct operand *operand)
{
    if (!type_is_in_vector(operand->type) && fits_immediate(operand, value_bytes(operand->type)))
        return immediate((int64_t)operand->bits);
    if (operand->kind == IN_SLOT && register_holding(l, operand) == NO_REGISTER)
        return slot_place(l, operand->slot);
    return in_register(operand_register(l, operand));
}

/* The register of the local that the next step sets, if nothing else needs its old value. */
static unsigned register_of_next_write(struct lowering *l, const struct operand *other)
{
    if (next_opcode(l) != OP_LOCAL_SET && next_opcode(l) != OP_LOCAL_TEE)
        return NO_REGISTER;
    uint32_t local = l->step[1].instruction.index;
    unsigned reg = cache_find(l, local);
    if (reg == NO_REGISTER || (other && is_in_slot(other, local)))
        return NO_REGISTER;
    for (uint32_t i = l->settled; i < l->height; i++)
        if (is_in_slot(&l->stack[i], local))
            return NO_REGISTER;
    return lock(l, reg);
}

unsigned operand_as_result(struct lowering *l, struct operand *operand, const struct operand *other)
{
    unsigned reg = operand->kind == IN_REGISTER ? NO_REGISTER : register_of_next_write(l, other);
    if (reg == NO_REGISTER)
        return operand_writable(l, operand);
    operand_load(l, reg, operand);
    return reg;
}

unsigned result_register(struct lowering *l, tapvm_type type, const struct operand *input)
{
    unsigned reg = register_of_next_write(l, NULL);
    if (reg != NO_REGISTER)
        return reg;
    if (input && input->kind == IN_REGISTER &&
        register_is_vector(input->reg) == type_is_in_vector(type))
        return input->reg;
    return register_take(l, type);
}

void operand_settle(struct lowering *l, uint32_t height)
{
    struct operand *operand = &l->stack[height];
    if (operand->kind == IN_REGISTER)
        l->owned &= ~register_bit(operand->reg);
    operand_copy(l, height, operand);
    operand->kind = IN_SLOT;
    operand->slot = l->local_count + height;
}

void operands_settle_below(struct lowering *l, uint32_t height)
{
    for (; l->settled < height; l->settled++)
        operand_settle(l, l->settled);
}

void operands_copy_out(struct lowering *l)
{
    for (uint32_t i = l->settled; i < l->height; i++)
        operand_copy(l, i, &l->stack[i]);
}

/* Operands that stand for the local take its value with them. */
static void detach_readers(struct lowering *l, uint32_t local)
{
    for (uint32_t i = l->settled; i < l->height; i++) {
        if (!is_in_slot(&l->stack[i], local))
            continue;
        uint32_t bit = register_bit(operand_writable(l, &l->stack[i]));
        l->owned |= bit;
        l->locked &= ~bit;
    }
}

void local_write(struct lowering *l, uint32_t local)
{
    struct operand value = operand_pop(l);
    detach_readers(l, local);
    unsigned old = cache_find(l, local);
    if (old != NO_REGISTER && l->pins.registers & register_bit(old)) {
        operand_load(l, old, &value);
        value = (struct operand){.kind = IN_REGISTER, .type = value.type, .reg = (uint8_t)old};
    } else if (value.kind != IS_CONSTANT) {
        operand_register(l, &value);
    }
    operand_store(l, slot_place(l, local), &value, slot_bytes(value.type));
    old = cache_find(l, local);
    if (old != NO_REGISTER)
        l->cache.registers &= ~register_bit(old);
    if (value.kind == IN_REGISTER)
        cache_add(l, value.reg, local);
}
