/* Translates the instructions that compute and move values, fusing those that often go together. */
#include "vm/interp/translate/translator.h"
#include "vm/runtime/bulk.h"
#include "vm/state/instance.h"

static const struct wasm_step *next_if(const struct translator *t, enum opcode opcode)
{
    const struct wasm_step *next = fusable_next(t);
    return next && next->instruction.opcode == opcode ? next : NULL;
}

void place_pair(struct translator *t, struct operand *left, struct operand *right, tapvm_type type,
                enum place places[static 2])
{
    if (left->slot == NO_SLOT)
        settle(t, left);
    places[0] = place_of(t, left, type);
    places[1] = place_of(t, right, type);
    if (places[0] == IN_ACC && places[1] == IN_ACC)
        places[1] = IN_SLOT;
}

static bool is_commutative(enum opcode opcode)
{
    switch (opcode) {
    case OP_I32_ADD:
    case OP_I32_MUL:
    case OP_I32_AND:
    case OP_I32_OR:
    case OP_I32_XOR:
    case OP_I64_ADD:
    case OP_I64_MUL:
    case OP_I64_AND:
    case OP_I64_OR:
    case OP_I64_XOR:
        return true;
    default:
        return false;
    }
}

static bool can_trap(enum opcode opcode)
{
    return (opcode >= OP_I32_DIV_S && opcode <= OP_I32_REM_U) ||
           (opcode >= OP_I64_DIV_S && opcode <= OP_I64_REM_U) ||
           (opcode >= OP_I32_TRUNC_F32_S && opcode <= OP_I32_TRUNC_F64_U) ||
           (opcode >= OP_I64_TRUNC_F32_S && opcode <= OP_I64_TRUNC_F64_U);
}

/* CONDITION_COUNT when a branch cannot make this operator's test by itself. */
static enum condition condition_of(enum opcode opcode)
{
/* A mask's test is i32.and. Its negation has no opcode, so `nop`, never asked about, stands in. */
#define OP_I32_ANY OP_I32_AND
#define OP_I32_NONE OP_NOP
    switch (opcode) {
#define CONDITIONS(id, negation, ...)                                                              \
    case OP_##id:                                                                                  \
        return IF_##id;                                                                            \
    case OP_##negation:                                                                            \
        return IF_##negation;
#include "vm/interp/ops/conditions.def"
    case OP_I32_EQZ:
        return IF_I32_EQ;
    case OP_I64_EQZ:
        return IF_I64_EQ;
    default:
        return CONDITION_COUNT;
    }
}

/* A comparison, any number of i32.eqz, and a br_if or an if become one op. */
static bool fuse_with_branch(struct translator *t, const struct opcode_effect *effect)
{
    struct test test = {.condition = condition_of(t->step->instruction.opcode),
                        .type = effect->inputs[0]};
    if (test.condition == CONDITION_COUNT)
        return false;
    const struct wasm_step *comparison = t->step;
    for (int negations = 0; negations < 2 && next_if(t, OP_I32_EQZ); negations++) {
        t->step++;
        test.condition ^= 1;
    }
    if (!next_if(t, OP_BR_IF) && !next_if(t, OP_IF)) {
        t->step = comparison;
        return false;
    }
    t->step++;
    if (effect->input_count == 2)
        test.right = pop(t);
    test.left = pop(t);
    translate_branch_on(t, test);
    return true;
}

static void translate_unary(struct translator *t, tapvm_type input_type, tapvm_type result_type)
{
    enum opcode opcode = t->step->instruction.opcode;
    struct operand input = pop(t);
    if (input.slot == NO_SLOT)
        settle(t, &input);
    struct result result = plan_result(t);
    enum place place = place_of(t, &input, input_type);
    if (can_trap(opcode))
        mark_fault(t);
    emit_op(t, (*numeric_ops[opcode])[place][0]);
    emit_cell(t, result.slot);
    emit_input(t, &input, input_type, place);
    finish_result(t, result, result_type, result_type);
}

static void translate_binary(struct translator *t, const struct opcode_effect *effect)
{
    enum opcode opcode = t->step->instruction.opcode;
    struct operand inputs[2];
    inputs[1] = pop(t);
    inputs[0] = pop(t);
    bool swaps = is_commutative(opcode) && inputs[0].slot == NO_SLOT;
    struct operand *left = &inputs[swaps];
    struct operand *right = &inputs[!swaps];

    op_forms *forms = numeric_ops[opcode];
    tapvm_type type = effect->inputs[0];
    tapvm_type result_type = effect->result;
    const struct wasm_step *next = opcode == OP_I32_ADD ? fusable_next(t) : NULL;
    bool loads = next && sum_load_ops[next->instruction.opcode] &&
                 !wasm_is_far_access(t->wasm, &next->instruction);
    if (loads) {
        t->step = next;
        forms = sum_load_ops[next->instruction.opcode];
        result_type = opcode_effects[next->instruction.opcode].result;
    }

    struct result result = plan_result(t);
    enum place places[2];
    place_pair(t, left, right, type, places);
    if (loads || can_trap(opcode))
        mark_fault(t);
    emit_op(t, (*forms)[places[0]][places[1]]);
    emit_cell(t, result.slot);
    emit_input(t, left, type, places[0]);
    emit_input(t, right, type, places[1]);
    if (loads)
        emit_cell(t, (uint32_t)next->instruction.memory.offset);
    finish_result(t, result, result_type, result_type);
}

static void translate_wide(struct translator *t)
{
    const struct wasm_step *step = t->step;
    uint32_t inputs[4];
    for (uint32_t i = step->input_count; i-- > 0;) {
        struct operand input = pop(t);
        inputs[i] = exact_slot(t, &input);
    }
    uint32_t low = slot_at_height(t, t->height);
    push(t, (struct operand){.slot = low, .type = TAPVM_I64});
    struct result high = plan_result(t);
    emit_op(t, wide_ops[step->instruction.opcode]);
    emit_cell(t, low);
    emit_cell(t, high.slot);
    for (uint32_t i = 0; i < step->input_count; i++)
        emit_cell(t, inputs[i]);
    finish_result(t, high, TAPVM_I64, TAPVM_I64);
}

void translate_far_access(struct translator *t)
{
    const struct wasm_access *access = &t->step->instruction.memory;
    bool is_64_bit = t->wasm->memories[access->index].is_64_bit;
    uint32_t index_slot =
        is_64_bit ? exact_slot(t, &t->stack[t->height - t->step->input_count]) : NO_SLOT;
    emit_op(t, is_64_bit ? op_aim_64 : op_aim);
    emit_cell(t, access->index);
    emit_wide(t, memory64_clamp(access->offset) - (uint32_t)access->offset);
    if (is_64_bit)
        emit_cell(t, index_slot);
    if (!translate_vector(t))
        translate_value(t);
    /* With a 64-bit memory 0, every access aims for itself. */
    if (!t->wasm->memories[0].is_64_bit)
        emit_op(t, op_aim_at_first);
}

static void translate_load(struct translator *t, tapvm_type type)
{
    const struct wasm_instruction *load = &t->step->instruction;
    struct operand address = pop(t);
    struct result result = plan_result(t);
    enum place place = place_of(t, &address, TAPVM_I32);
    mark_fault(t);
    emit_op(t, (*access_ops[load->opcode])[place][0]);
    emit_cell(t, result.slot);
    emit_input(t, &address, TAPVM_I32, place);
    emit_cell(t, (uint32_t)load->memory.offset);
    finish_result(t, result, type, type);
}

static void translate_store(struct translator *t, tapvm_type type)
{
    const struct wasm_instruction *store = &t->step->instruction;
    struct operand value = pop(t);
    struct operand address = pop(t);
    enum place value_place = place_of(t, &value, type);
    enum place address_place = place_of(t, &address, TAPVM_I32);
    if (address_place == IN_ACC && value_place == IN_ACC)
        value_place = IN_SLOT;
    mark_fault(t);
    emit_op(t, (*access_ops[store->opcode])[address_place][value_place]);
    emit_input(t, &address, TAPVM_I32, address_place);
    emit_input(t, &value, type, value_place);
    emit_cell(t, (uint32_t)store->memory.offset);
}

/* The same bits under another type. Go's code is full of these. */
static void translate_retyping(struct translator *t, tapvm_type type)
{
    struct operand operand = pop(t);
    if (t->step->instruction.opcode != OP_I32_WRAP_I64) {
        if (operand.is_wrapped)
            settle(t, &operand);
    } else if (operand.slot == NO_SLOT) {
        operand.bits = (uint32_t)operand.bits;
    } else {
        operand.is_wrapped = true;
    }
    operand.type = type;
    push(t, operand);
}

static void push_local(struct translator *t, uint32_t index)
{
    push(t, (struct operand){.slot = slot_of_local(index), .type = t->local_types[index]});
}

static void translate_local_set(struct translator *t, uint32_t index)
{
    struct operand value = pop(t);
    release_local(t, index);
    bool is_in_acc = value.slot != NO_SLOT && value.slot == t->acc_slot && !value.is_wrapped;
    emit_copy(t, slot_of_local(index), &value);
    if (is_in_acc)
        t->acc_slot = slot_of_local(index);
}

static void translate_select(struct translator *t)
{
    struct operand condition = pop(t);
    struct operand if_false = pop(t);
    struct operand if_true = pop(t);
    if (condition.slot == NO_SLOT)
        settle(t, &condition);
    exact_slot(t, &if_true);
    exact_slot(t, &if_false);
    struct result result = plan_result(t);
    enum place place = place_of(t, &condition, TAPVM_I32);
    emit_op(t, select_ops[place]);
    emit_cell(t, result.slot);
    emit_input(t, &condition, TAPVM_I32, place);
    emit_cell(t, if_true.slot);
    emit_cell(t, if_false.slot);
    finish_result(t, result, if_true.type, TAPVM_I64);
}

static void translate_global_get(struct translator *t, uint32_t index)
{
    struct result result = plan_result(t);
    emit_op(t, index < t->wasm->imported[WASM_GLOBAL] ? op_imported_global_get : op_global_get);
    emit_cell(t, result.slot);
    emit_cell(t, instance_global_offset(t->wasm, index));
    finish_result(t, result, t->wasm->globals[index].type, TAPVM_I64);
}

static void translate_global_set(struct translator *t, uint32_t index)
{
    struct operand value = pop(t);
    exact_slot(t, &value);
    bool is_imported = index < t->wasm->imported[WASM_GLOBAL];
    enum place place = is_imported ? IN_SLOT : place_of(t, &value, TAPVM_I64);
    emit_op(t, is_imported ? op_imported_global_set : global_set_ops[place]);
    emit_input(t, &value, TAPVM_I64, place);
    emit_cell(t, instance_global_offset(t->wasm, index));
}

static void translate_bulk_memory(struct translator *t)
{
    static op_handler *const handlers[2][2] = {{op_memory_fill, op_memory_copy},
                                               {op_memory64_fill, op_memory64_copy}};
    bool copies = t->step->instruction.opcode == OP_MEMORY_COPY;
    truncate_stack(t, t->height - 3);
    struct operand *inputs = &t->stack[t->height];
    for (int i = 0; i < 3; i++)
        if (inputs[i].slot == NO_SLOT)
            settle(t, &inputs[i]);
    mark_fault(t);
    emit_op(t, handlers[t->wasm->memories[0].is_64_bit][copies]);
    for (int i = 0; i < 3; i++)
        emit_cell(t, inputs[i].slot);
    t->acc_slot = NO_SLOT;
}

static void translate_rare(struct translator *t)
{
    const struct wasm_instruction *instruction = &t->step->instruction;
    settle_all(t);
    truncate_stack(t, t->height - t->step->input_count);
    mark_fault(t);
    emit_op(t, op_in_runtime);
    emit_cell(t, slot_at_height(t, t->height));
    emit_cell(t, instruction->offset);
    t->acc_slot = NO_SLOT;
    tapvm_type type = rare_result_type(t->wasm, instruction);
    push_settled(t, &type, t->step->result_count);
}

static void translate_operator(struct translator *t)
{
    enum opcode opcode = t->step->instruction.opcode;
    const struct opcode_effect *effect = &opcode_effects[opcode];
    if (access_ops[opcode] && effect->result_count)
        translate_load(t, effect->result);
    else if (access_ops[opcode])
        translate_store(t, effect->inputs[1]);
    else if (opcode_is_wide(opcode))
        translate_wide(t);
    else if (!numeric_ops[opcode])
        translate_rare(t);
    else if (fuse_with_branch(t, effect))
        return;
    else if (effect->input_count == 1)
        translate_unary(t, effect->inputs[0], effect->result);
    else
        translate_binary(t, effect);
}

void translate_value(struct translator *t)
{
    const struct wasm_instruction *instruction = &t->step->instruction;
    tapvm_type result_type = opcode_effects[instruction->opcode].result;
    switch (instruction->opcode) {
    case OP_NOP:
        return;
    case OP_DROP:
        return truncate_stack(t, t->height - 1);
    case OP_SELECT:
    case OP_SELECT_TYPED:
        return translate_select(t);
    case OP_LOCAL_GET:
        return push_local(t, instruction->index);
    case OP_LOCAL_SET:
        return translate_local_set(t, instruction->index);
    case OP_LOCAL_TEE:
        translate_local_set(t, instruction->index);
        return push_local(t, instruction->index);
    case OP_GLOBAL_GET:
        return translate_global_get(t, instruction->index);
    case OP_GLOBAL_SET:
        return translate_global_set(t, instruction->index);
    case OP_I32_CONST:
    case OP_I64_CONST:
    case OP_F32_CONST:
    case OP_F64_CONST:
        return push(t, (struct operand){.bits = instruction->bits[0], .type = result_type});
    case OP_REF_NULL:
        return push(t, (struct operand){.type = wasm_erase(instruction->exact_type)});
    case OP_REF_IS_NULL:
        return translate_unary(t, TAPVM_I64, TAPVM_I32);
    case OP_REF_FUNC ... OP_I31_GET_U:
        return translate_object(t);
    case OP_I32_WRAP_I64:
    case OP_I64_EXTEND_I32_U:
    case OP_I32_REINTERPRET_F32:
    case OP_I64_REINTERPRET_F64:
    case OP_F32_REINTERPRET_I32:
    case OP_F64_REINTERPRET_I64:
        return translate_retyping(t, result_type);
    case OP_MEMORY_COPY:
    case OP_MEMORY_FILL:
        return bulk_is_in_first_memory(instruction) ? translate_bulk_memory(t) : translate_rare(t);
    default:
        return translate_operator(t);
    }
}
