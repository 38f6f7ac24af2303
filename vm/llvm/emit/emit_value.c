/* Emits the instructions on variables, memory, tables and references. */
#include "vm/llvm/emit/emitter.h"
#include "vm/runtime/bulk.h"

static bool is_signed_load(enum opcode opcode)
{
    return opcode == OP_I32_LOAD8_S || opcode == OP_I32_LOAD16_S || opcode == OP_I64_LOAD8_S ||
           opcode == OP_I64_LOAD16_S || opcode == OP_I64_LOAD32_S;
}

LLVMValueRef memory_base(struct emitter *e, uint32_t index)
{
    LLVMValueRef *cache = &e->memories[index];
    if (index == 0 || *cache)
        return instance_constant(e, cache, offsetof(tapvm_instance, memory_base));
    LLVMBuilderRef builder = e->builder;
    e->builder = e->prologue;
    LLVMValueRef all = load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, memories));
    LLVMValueRef memory = load_field(e, e->pointer, all, index * sizeof(void *));
    *cache = load_field(e, e->pointer, memory, offsetof(struct memory, base));
    e->builder = builder;
    return *cache;
}

LLVMValueRef guest_address(struct emitter *e, uint32_t memory, LLVMValueRef index)
{
    LLVMValueRef most = constant_i64(e, MEMORY64_MAX_BYTES);
    index = e->wasm->memories[memory].is_64_bit
                ? choose(e, test_integers(e, LLVMIntULT, index, most), index, most)
                : convert(e, LLVMZExt, index, e->i64);
    return llvm.BuildGEP2(e->builder, e->byte, memory_base(e, memory), &index, 1, "");
}

LLVMValueRef begin_access(struct emitter *e)
{
    const struct wasm_access *access = &e->scope->step->instruction.memory;
    LLVMValueRef address = guest_address(e, access->index, pop_value(e));
    address = field_address(e, address, memory64_clamp(access->offset));
    begin_site(e, AT_FAULT);
    return e->checked_address ?: address;
}

/* Volatile, because a fault is a trap: it must happen, and in the guest's order. */
LLVMValueRef as_guest_access(const struct emitter *e, LLVMValueRef access)
{
    llvm.SetVolatile(access, !e->checked_address);
    llvm.SetAlignment(access, 1);
    return access;
}

static LLVMTypeRef accessed_type(const struct emitter *e, tapvm_type type, unsigned bytes)
{
    return type_is_in_vector(type) ? e->types[type] : llvm.IntTypeInContext(e->context, 8 * bytes);
}

static void emit_load(struct emitter *e, const struct opcode_effect *effect)
{
    LLVMTypeRef type = accessed_type(e, effect->result, effect->access_bytes);
    LLVMValueRef value = as_guest_access(e, llvm.BuildLoad2(e->builder, type, begin_access(e), ""));
    LLVMOpcode extension = is_signed_load(e->scope->step->instruction.opcode) ? LLVMSExt : LLVMZExt;
    push_value(e, effect->result, convert(e, extension, value, e->types[effect->result]));
}

static void emit_store(struct emitter *e, const struct opcode_effect *effect)
{
    LLVMTypeRef type = accessed_type(e, effect->inputs[1], effect->access_bytes);
    LLVMValueRef value = convert(e, LLVMTrunc, pop_value(e), type);
    as_guest_access(e, llvm.BuildStore(e->builder, value, begin_access(e)));
}

static LLVMValueRef global_address(const struct emitter *e, uint32_t index)
{
    size_t offset = instance_global_offset(e->wasm, index);
    return index < e->wasm->imported[WASM_GLOBAL] ? load_field(e, e->pointer, e->instance, offset)
                                                  : field_address(e, e->instance, offset);
}

static void emit_select(struct emitter *e)
{
    LLVMValueRef condition = pop_condition(e);
    LLVMValueRef if_false = pop_value(e);
    LLVMValueRef if_true = pop_value(e);
    push_value(e, e->scope->stack[e->scope->height].type, choose(e, condition, if_true, if_false));
}

void emit_rare(struct emitter *e, enum position_kind kind)
{
    const struct wasm_step *step = e->scope->step;
    /* It is slow anyway, and a tracer that its event attaches must hear the very next turn. */
    e->unrolling_bars++;
    for (uint32_t i = step->input_count; i-- > 0;)
        store_slot(e, transfer_slot(e, i), pop_value(e));
    LLVMValueRef arguments[] = {constant_i32(e, e->scope->function->index),
                                constant_i32(e, step->instruction.offset)};
    begin_site(e, kind);
    call_helper(e, HELPER_RARE, arguments, COUNT_OF(arguments));
    tapvm_type type = rare_result_type(e->wasm, &step->instruction);
    if (step->result_count)
        push_value(e, type, load_field(e, e->types[type], transfer_slot(e, 0), 0));
}

static void emit_operator(struct emitter *e)
{
    enum opcode opcode = e->scope->step->instruction.opcode;
    const struct opcode_effect *effect = &opcode_effects[opcode];
    if (opcode_is_vector(opcode))
        emit_vector(e);
    else if (effect->access_bytes && effect->result_count)
        emit_load(e, effect);
    else if (effect->access_bytes)
        emit_store(e, effect);
    else if (opcode_is_wide(opcode))
        emit_wide_arithmetic(e);
    else if (!emit_numeric(e))
        emit_rare(e, AT_FAULT);
}

void emit_value(struct emitter *e)
{
    struct scope *scope = e->scope;
    const struct wasm_instruction *instruction = &scope->step->instruction;
    uint32_t index = instruction->index;
    switch (instruction->opcode) {
    case OP_NOP:
        return;
    case OP_DROP:
        return drop_values(e, 1);
    case OP_SELECT:
    case OP_SELECT_TYPED:
        return emit_select(e);
    case OP_LOCAL_GET:
        return push_value(e, scope->local_types[index], read_local(e, scope, index));
    case OP_LOCAL_SET:
        return write_local(e, index, pop_value(e));
    case OP_LOCAL_TEE:
        return write_local(e, index, read_operand(e, scope, scope->height - 1));
    case OP_GLOBAL_GET: {
        tapvm_type type = e->wasm->globals[index].type;
        return push_value(e, type, load_field(e, e->types[type], global_address(e, index), 0));
    }
    case OP_GLOBAL_SET:
        return store_slot(e, global_address(e, index), pop_value(e));
    case OP_I32_CONST:
    case OP_I64_CONST:
    case OP_F32_CONST:
    case OP_F64_CONST:
        return emit_constant(e);
    case OP_REF_NULL:
        return push_value(e, wasm_erase(instruction->exact_type), constant_i64(e, 0));
    case OP_REF_IS_NULL:
        return push_value(e, TAPVM_I32, is_null_reference(e, pop_value(e)));
    case OP_REF_FUNC ... OP_I31_GET_U:
        return emit_object(e);
    case OP_MEMORY_COPY:
    case OP_MEMORY_FILL:
        if (!emit_bulk_memory(e))
            emit_rare(e, AT_FAULT);
        return;
    default:
        return emit_operator(e);
    }
}
