/* Calls and returns, to guest functions and to the runtime: see vm/native/native_abi.h. */
#include "vm/baseline/lowering_state.h"

/* NO_REGISTER for one that goes through store->transfer. */
static unsigned next_parameter(struct register_use *use, tapvm_type type)
{
    if (!take_register(use, type))
        return NO_REGISTER;
    return type_is_in_vector(type) ? vector_parameter(use->vectors - 1)
                                   : integer_parameter(use->integers - 1);
}

static struct place nth_slot(struct place first, uint32_t index)
{
    return further_on(first, (int64_t)(index * sizeof(union slot)));
}

struct place find_transfer(struct lowering *l)
{
    asm_load(&l->code, SCRATCH_2, IN_INSTANCE(store), WORD_BYTES);
    return at_offset(SCRATCH_2, offsetof(tapvm_store, transfer));
}

static void copy_in(struct lowering *l, struct place to, struct place from, tapvm_type type)
{
    unsigned reg = type == TAPVM_V128 ? VECTOR_SCRATCH : SCRATCH;
    l->has_vector |= type == TAPVM_V128;
    asm_load(&l->code, reg, from, value_bytes(type));
    asm_store(&l->code, to, in_register(reg), slot_bytes(type));
}

void receive_transferred(struct lowering *l, uint32_t height, const tapvm_type *types,
                         uint32_t first, uint32_t count)
{
    if (first >= count)
        return;
    struct place transfer = find_transfer(l);
    for (uint32_t i = first; i < count; i++)
        copy_in(l, operand_slot(l, height + i), nth_slot(transfer, i), types[i]);
}

/* Of the top `count` operands, those from `first` on. */
static void copy_to_transfer(struct lowering *l, uint32_t first, uint32_t count)
{
    if (first >= count)
        return;
    struct place transfer = find_transfer(l);
    for (uint32_t i = first; i < count; i++) {
        const struct operand *operand = &l->stack[l->height - count + i];
        operand_store(l, nth_slot(transfer, i), operand, slot_bytes(operand->type));
    }
}

void transfer_operands(struct lowering *l, uint32_t count)
{
    operands_settle_below(l, l->height - count);
    copy_to_transfer(l, 0, count);
    operands_drop_to(l, l->height - count);
}

void receive_parameters(struct lowering *l)
{
    const tapvm_signature *signature = l->function->signature;
    struct register_use use = {0};
    for (uint32_t i = 0; i < signature->parameter_count; i++) {
        tapvm_type type = signature->parameters[i];
        unsigned reg = next_parameter(&use, type);
        if (reg == NO_REGISTER)
            continue;
        if (type == TAPVM_I32)
            asm_load(&l->code, reg, in_register(reg), sizeof(uint32_t));
        struct operand value = {.kind = IN_REGISTER, .type = type, .reg = (uint8_t)reg};
        operand_store(l, slot_place(l, i), &value, slot_bytes(type));
        if (l->pool & register_bit(reg))
            cache_add(l, reg, i);
    }
    use = (struct register_use){0};
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        if (!take_register(&use, signature->parameters[i]))
            copy_in(l, slot_place(l, i), nth_slot(find_transfer(l), i), signature->parameters[i]);
}

static bool is_in(const struct lowering *l, const struct operand *operand, unsigned reg)
{
    return operand->kind == IN_REGISTER
               ? operand->reg == reg
               : operand->kind == IN_SLOT && cache_find(l, operand->slot) == reg;
}

void pass_operands(struct lowering *l, uint32_t count)
{
    uint32_t first = l->height - count;
    struct operand *arguments = &l->stack[first];
    operands_settle_below(l, first);
    struct register_use use = {0};
    for (uint32_t i = 0; i < count; i++)
        if (!take_register(&use, arguments[i].type))
            operand_store(l, nth_slot(find_transfer(l), i), &arguments[i],
                          slot_bytes(arguments[i].type));
    /* A later argument that is in the way goes by its slot. */
    use = (struct register_use){0};
    for (uint32_t i = 0; i < count; i++) {
        unsigned reg = next_parameter(&use, arguments[i].type);
        if (reg != NO_REGISTER && !is_in(l, &arguments[i], reg)) {
            register_claim(l, reg);
            operand_load(l, reg, &arguments[i]);
        }
        if (arguments[i].kind == IN_REGISTER)
            l->owned &= ~register_bit(arguments[i].reg);
    }
    operands_drop_to(l, first);
}

struct place find_helper(struct lowering *l, enum helper helper)
{
    asm_load(&l->code, SCRATCH, IN_INSTANCE(helpers), WORD_BYTES);
    return at_offset(SCRATCH, (int64_t)(helper * sizeof(void *)));
}

void call_runtime(struct lowering *l, enum helper helper, const uint32_t *constants, size_t count)
{
    for (unsigned i = 0; i < count; i++)
        asm_constant(&l->code, integer_parameter(i), constants[i]);
    asm_move(&l->code, FIRST_ARGUMENT, INSTANCE_REGISTER);
    asm_call(&l->code, find_helper(l, helper));
}

void lower_in_runtime(struct lowering *l, enum position_kind kind, enum helper helper,
                      const uint32_t *constants, size_t count, tapvm_type result)
{
    transfer_operands(l, l->step->input_count);
    mark_site(l, kind);
    call_runtime(l, helper, constants, count);
    cache_after_call(l);
    if (!l->step->result_count)
        return;
    unsigned reg = register_take(l, result);
    asm_load(&l->code, reg, find_transfer(l), value_bytes(result));
    push_register(l, result, reg);
}

void lower_trap(struct lowering *l, enum trap_kind kind)
{
    mark_site(l, AT_FAULT);
    call_runtime(l, HELPER_TRAP, (uint32_t[]){kind}, 1);
}

uint32_t trap_label(struct lowering *l, enum trap_kind kind)
{
    uint32_t label = begin_cold(l);
    lower_trap(l, kind);
    end_cold(l);
    return label;
}

void load_callable(struct lowering *l, unsigned to, uint32_t function)
{
    struct place callable =
        further_on(IN_INSTANCE(callables), (int64_t)(function * sizeof(tapvm_callable)));
    if (function < l->wasm->imported[WASM_FUNCTION])
        asm_load(&l->code, to, further_on(callable, offsetof(tapvm_callable, target)), WORD_BYTES);
    else
        asm_address(&l->code, to, callable, WORD_BYTES);
}

/* By way of SCRATCH. */
static struct place find_table(struct lowering *l, uint32_t index)
{
    if (index >= l->wasm->imported[WASM_TABLE])
        return at_offset(INSTANCE_REGISTER, (int64_t)instance_table_offset(l->wasm, index));
    asm_load(&l->code, SCRATCH, IN_INSTANCE(tables), WORD_BYTES);
    asm_load(&l->code, SCRATCH, at_offset(SCRATCH, (int64_t)(index * sizeof(void *))), WORD_BYTES);
    return at_offset(SCRATCH, 0);
}

/* From the index in SCRATCH_2. A call's traps belong to its site, whose block is counted. */
static void find_element(struct lowering *l, const struct wasm_instruction *call)
{
    struct assembly *a = &l->code;
    unsigned spare = register_take(l, TAPVM_I64);
    uint32_t trap = begin_cold(l);
    mark_site(l, AT_CALL);
    asm_move(a, integer_parameter(1), SCRATCH_2);
    call_runtime(l, HELPER_TRAP_AT_ELEMENT, &call->second_index, 1);
    end_cold(l);

    struct place table = find_table(l, call->second_index);
    asm_load(a, spare, further_on(table, offsetof(struct table, size)), sizeof(uint32_t));
    jump_if(l, in_register(SCRATCH_2), IF_NOT_BELOW, in_register(spare), WORD_BYTES, trap);
    asm_load(a, spare, further_on(table, offsetof(struct table, items)), WORD_BYTES);
    asm_load(a, FIRST_ARGUMENT, at_index(spare, SCRATCH_2, 3, 0), WORD_BYTES);
    jump_if_zero(l, FIRST_ARGUMENT, trap);
    asm_load(a, SCRATCH, at_offset(FIRST_ARGUMENT, offsetof(tapvm_callable, signature)),
             WORD_BYTES);
    require_subtype(l, call->index, spare, trap);
}

/* Takes an index or a reference from the stack, and leaves its callable in FIRST_ARGUMENT. */
static void find_callee(struct lowering *l, const struct wasm_instruction *call)
{
    struct operand element = operand_pop(l);
    operand_load(l, SCRATCH_2, &element);
    l->locked = 0;
    register_claim(l, FIRST_ARGUMENT);
    if (!opcode_is_reference_call(call->opcode))
        return find_element(l, call);
    uint32_t trap = begin_cold(l);
    mark_site(l, AT_CALL);
    call_runtime(l, HELPER_TRAP, (uint32_t[]){TRAP_NULL_FUNCTION}, 1);
    end_cold(l);
    jump_if_zero(l, SCRATCH_2, trap);
    asm_move(&l->code, FIRST_ARGUMENT, SCRATCH_2);
}

/* A callable that was found waits in the slot that its index has left. */
static void end_observed_call(struct lowering *l, bool has_callable)
{
    operands_settle_below(l, l->height);
    if (has_callable)
        asm_store(&l->code, operand_slot(l, l->height), in_register(FIRST_ARGUMENT), WORD_BYTES);
    mark_site(l, AT_CALL);
    call_runtime(l, HELPER_END_CALL, NULL, 0);
    l->cache.registers = 0;
    if (has_callable)
        asm_load(&l->code, FIRST_ARGUMENT, operand_slot(l, l->height), WORD_BYTES);
}

static void receive_results(struct lowering *l, const tapvm_signature *signature)
{
    if (!signature->result_count)
        return;
    tapvm_type type = signature->results[0];
    unsigned reg = register_take(l, type);
    if (type_is_in_vector(type))
        asm_move(&l->code, reg, VECTOR_RESULT);
    else
        asm_load(&l->code, reg, in_register(INTEGER_RESULT), value_bytes(type));
    receive_transferred(l, l->height, signature->results, 1, signature->result_count);
    push_register(l, type, reg);
    for (uint32_t i = 1; i < signature->result_count; i++)
        push_slot(l, signature->results[i], l->local_count + l->height);
}

void lower_call(struct lowering *l)
{
    const struct wasm_instruction *call = &l->step->instruction;
    const tapvm_signature *signature = wasm_call_signature(l->wasm, call);
    bool is_direct = opcode_is_direct_call(call->opcode),
         is_tail = opcode_is_tail_call(call->opcode);
    l->call_count++;
    count_block(l, l->step->counter);
    mark_site(l, AT_CALL);
    if (!is_direct) {
        find_callee(l, call);
        measure_callee(l);
    }
    if (is_tail && l->is_in_frame)
        end_observed_call(l, !is_direct);
    pass_operands(l, signature->parameter_count);
    if (is_direct)
        load_callable(l, FIRST_ARGUMENT, call->index);
    struct place entry = at_offset(FIRST_ARGUMENT, offsetof(tapvm_callable, native));
    if (is_tail) {
        l->is_reachable = false;
        return asm_tail_call(&l->code, l->saved, entry);
    }
    asm_call(&l->code, entry);
    cache_after_call(l);
    receive_results(l, signature);
    poll_after_call(l);
}

void lower_return(struct lowering *l)
{
    uint32_t count = l->function->signature->result_count;
    copy_to_transfer(l, 1, count);
    if (count) {
        const struct operand *first = &l->stack[l->height - count];
        operand_load(l, type_is_in_vector(first->type) ? VECTOR_RESULT : INTEGER_RESULT, first);
    }
    asm_return(&l->code, l->saved);
}
