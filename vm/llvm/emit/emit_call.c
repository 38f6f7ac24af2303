/* Emits calls and returns. */
#include <sys/param.h>

#include "vm/llvm/emit/emitter.h"

#define MOST_REGISTERS (1 + INTEGER_REGISTERS + VECTOR_REGISTERS)
#define USUAL_CALLEE_WEIGHT 16

static LLVMTypeRef native_function_type(const struct emitter *e, const tapvm_signature *signature)
{
    LLVMTypeRef types[MOST_REGISTERS] = {e->pointer};
    unsigned count = 1;
    struct register_use use = {0};
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        if (take_register(&use, signature->parameters[i]))
            types[count++] = e->types[signature->parameters[i]];
    LLVMTypeRef result = signature->result_count ? e->types[signature->results[0]] : e->nothing;
    return llvm.FunctionType(result, types, count, false);
}

static bool makes_tail_calls(const struct emitter *e)
{
    return e->wasm->functions[e->recipe->function->index].has_tail_call;
}

/*
 * LLVM guarantees a tail call only between equal prototypes. So a function that makes any is
 * declared with all the registers, and calls as if its callee were too.
 */
LLVMTypeRef own_function_type(const struct emitter *e)
{
    const tapvm_signature *signature = e->recipe->function->signature;
    if (!makes_tail_calls(e))
        return native_function_type(e, signature);
    tapvm_type types[INTEGER_REGISTERS + VECTOR_REGISTERS];
    for (size_t i = 0; i < COUNT_OF(types); i++)
        types[i] = i < INTEGER_REGISTERS ? TAPVM_I64 : TAPVM_V128;
    return native_function_type(e, &(tapvm_signature){.parameters = types,
                                                      .parameter_count = COUNT_OF(types),
                                                      .results = signature->results,
                                                      .result_count = signature->result_count});
}

/* The position in that prototype of the register that was just taken. */
static unsigned wide_position(const struct register_use *use, tapvm_type type)
{
    return type_is_in_vector(type) ? INTEGER_REGISTERS + use->vectors : use->integers;
}

static LLVMTypeRef lanes_of(const struct emitter *e, tapvm_type type)
{
    return llvm.VectorType(e->types[type], type == TAPVM_F32 ? 4 : 2);
}

static LLVMValueRef widen(const struct emitter *e, LLVMValueRef value, tapvm_type type)
{
    if (type == TAPVM_I32)
        return convert(e, LLVMZExt, value, e->i64);
    if (type != TAPVM_F32 && type != TAPVM_F64)
        return value;
    value = llvm.BuildInsertElement(e->builder, llvm.GetUndef(lanes_of(e, type)), value,
                                    constant_i32(e, 0), "");
    return convert(e, LLVMBitCast, value, e->types[TAPVM_V128]);
}

static LLVMValueRef narrow(const struct emitter *e, LLVMValueRef value, tapvm_type type)
{
    if (type == TAPVM_I32)
        return convert(e, LLVMTrunc, value, e->i32);
    if (type != TAPVM_F32 && type != TAPVM_F64)
        return value;
    return llvm.BuildExtractElement(e->builder, convert(e, LLVMBitCast, value, lanes_of(e, type)),
                                    constant_i32(e, 0), "");
}

LLVMValueRef next_argument(const struct emitter *e, struct register_use *use, uint32_t index)
{
    tapvm_type type = e->recipe->function->signature->parameters[index];
    if (!take_register(use, type))
        return load_field(e, e->types[type], transfer_slot(e, index), 0);
    if (makes_tail_calls(e))
        return narrow(e, llvm.GetParam(e->function, wide_position(use, type)), type);
    return llvm.GetParam(e->function, MIN(use->integers, INTEGER_REGISTERS) +
                                          MIN(use->vectors, VECTOR_REGISTERS));
}

static LLVMValueRef direct_callable(const struct emitter *e, uint32_t index)
{
    size_t offset = offsetof(tapvm_instance, callables) + index * sizeof(tapvm_callable);
    if (index < e->wasm->imported[WASM_FUNCTION])
        return load_field(e, e->pointer, e->instance, offset + offsetof(tapvm_callable, target));
    return field_address(e, e->instance, offset);
}

static LLVMValueRef load_item(const struct emitter *e, LLVMValueRef base, size_t array_offset,
                              size_t index)
{
    return load_field(e, e->pointer, load_field(e, e->pointer, base, array_offset),
                      index * sizeof(void *));
}

static LLVMValueRef table_element(struct emitter *e, uint32_t number, LLVMValueRef element,
                                  LLVMBasicBlockRef out_of_bounds)
{
    LLVMValueRef table =
        number < e->wasm->imported[WASM_TABLE]
            ? load_item(e, e->instance, offsetof(tapvm_instance, tables), number)
            : field_address(e, e->instance, instance_table_offset(e->wasm, number));
    LLVMValueRef size = load_field(e, e->i32, table, offsetof(struct table, size));
    require(e,
            test_integers(e, LLVMIntULT, element, convert(e, LLVMZExt, size, llvm.TypeOf(element))),
            out_of_bounds);
    LLVMValueRef items = load_field(e, e->pointer, table, offsetof(struct table, items));
    LLVMValueRef index = convert(e, LLVMZExt, element, e->i64);
    return load_field(e, e->pointer, llvm.BuildGEP2(e->builder, e->pointer, items, &index, 1, ""),
                      0);
}

static LLVMValueRef indirect_callable(struct emitter *e, const struct wasm_instruction *call,
                                      LLVMValueRef element)
{
    LLVMValueRef index = convert(e, LLVMZExt, element, e->i64);
    LLVMBasicBlockRef current = llvm.GetInsertBlock(e->builder);
    LLVMBasicBlockRef trap = new_block(e);
    llvm.PositionBuilderAtEnd(e->builder, trap);
    LLVMValueRef arguments[] = {constant_i32(e, call->second_index), index};
    call_helper(e, HELPER_TRAP_AT_ELEMENT, arguments, COUNT_OF(arguments));
    llvm.BuildUnreachable(e->builder);
    llvm.PositionBuilderAtEnd(e->builder, current);

    LLVMValueRef callable = table_element(e, call->second_index, element, trap);
    require(e, test_integers(e, LLVMIntNE, callable, llvm.ConstNull(e->pointer)), trap);
    LLVMValueRef given = load_field(e, e->pointer, callable, offsetof(tapvm_callable, signature));
    require(e, is_subtype_of(e, given, call->index), trap);
    return callable;
}

/* Its trap belongs to the call's site, whose block is counted already. */
static LLVMValueRef referenced_callable(struct emitter *e, LLVMValueRef reference)
{
    LLVMBasicBlockRef usual = branch_if_rarely(e, is_null_reference(e, reference));
    call_helper(e, HELPER_TRAP, (LLVMValueRef[]){constant_i32(e, TRAP_NULL_FUNCTION)}, 1);
    llvm.BuildUnreachable(e->builder);
    llvm.PositionBuilderAtEnd(e->builder, usual);
    return convert(e, LLVMIntToPtr, reference, e->pointer);
}

/* A frame that goes on in this code may enter it again: a poll would have found it stale. */
static LLVMValueRef entry_of(const struct emitter *e, LLVMValueRef callable)
{
    const struct wasm_instruction *call = &e->scope->step->instruction;
    if (call->opcode == OP_CALL && call->index == e->recipe->function->index &&
        !needs_frame(e->recipe->needs) && !makes_tail_calls(e))
        return e->function;
    return load_field(e, e->pointer, callable, offsetof(tapvm_callable, native));
}

static void dispatch(struct emitter *e, const tapvm_signature *signature, LLVMValueRef callable,
                     const LLVMValueRef *arguments)
{
    LLVMValueRef registers[MOST_REGISTERS] = {callable};
    unsigned count = 1;
    struct register_use use = {0};
    for (uint32_t i = 0; i < signature->parameter_count; i++) {
        if (take_register(&use, signature->parameters[i]))
            registers[count++] = arguments[i];
        else
            store_slot(e, transfer_slot(e, i), arguments[i]);
    }
    LLVMValueRef entry = entry_of(e, callable);
    LLVMValueRef call = llvm.BuildCall2(e->builder, native_function_type(e, signature), entry,
                                        registers, count, "");
    llvm.AddCallSiteAttribute(call, LLVMAttributeFunctionIndex, named_attribute(e, "nomerge"));
    for (uint32_t i = 0; i < signature->result_count; i++) {
        tapvm_type type = signature->results[i];
        push_value(e, type, i ? load_field(e, e->types[type], transfer_slot(e, i), 0) : call);
    }
    e->unit->dispatched_calls++;
    size_t frame_bytes = 0;
    for (const struct scope *scope = e->scope; scope; scope = scope->outer)
        frame_bytes += scope->function->frame_bytes;
    e->calling_frame_bytes = MAX(e->calling_frame_bytes, frame_bytes);
}

/* `registers` fit the function's own type. */
static void jump_to(const struct emitter *e, LLVMValueRef entry, LLVMValueRef *registers)
{
    LLVMValueRef call = llvm.BuildCall2(e->builder, e->function_type, entry, registers,
                                        llvm.CountParams(e->function), "");
    llvm.SetTailCallKind(call, LLVMTailCallKindMustTail);
    if (e->recipe->function->signature->result_count)
        llvm.BuildRet(e->builder, call);
    else
        llvm.BuildRetVoid(e->builder);
}

static void dispatch_in_place(struct emitter *e, const tapvm_signature *signature,
                              LLVMValueRef callable, const LLVMValueRef *arguments)
{
    if (needs_frame(e->recipe->needs))
        call_helper(e, HELPER_END_CALL, NULL, 0);
    LLVMValueRef registers[MOST_REGISTERS] = {callable};
    for (unsigned i = 1; i < MOST_REGISTERS; i++)
        registers[i] = llvm.GetUndef(llvm.TypeOf(llvm.GetParam(e->function, i)));
    struct register_use use = {0};
    for (uint32_t i = 0; i < signature->parameter_count; i++) {
        tapvm_type type = signature->parameters[i];
        if (take_register(&use, type))
            registers[wide_position(&use, type)] = widen(e, arguments[i], type);
        else
            store_slot(e, transfer_slot(e, i), arguments[i]);
    }
    jump_to(e, load_field(e, e->pointer, callable, offsetof(tapvm_callable, native)), registers);
    e->unit->dispatched_calls++; /* which gives it the entry check, where such a loop polls */
    e->is_reachable = false;
}

/* `element` is NULL for a direct call. */
static void emit_dispatched(struct emitter *e, const tapvm_signature *signature,
                            LLVMValueRef element, const LLVMValueRef *arguments)
{
    const struct wasm_instruction *call = &e->scope->step->instruction;
    begin_site(e, AT_CALL);
    LLVMValueRef callable = !element ? direct_callable(e, call->index)
                            : opcode_is_reference_call(call->opcode)
                                ? referenced_callable(e, element)
                                : indirect_callable(e, call, element);
    if (opcode_is_tail_call(call->opcode))
        return dispatch_in_place(e, signature, callable, arguments);
    dispatch(e, signature, callable, arguments);
    /* A tool that was attached during the call must see the rest of this frame. */
    emit_safepoint_after_call(e);
}

static void join_with_results(struct emitter *e, LLVMBasicBlockRef join, uint32_t height)
{
    struct scope *scope = e->scope;
    for (uint32_t i = height; i < scope->height; i++)
        write_operand(e, i, scope->stack[i].type, read_operand(e, scope, i));
    drop_values(e, scope->height - height);
    if (e->is_reachable)
        llvm.BuildBr(e->builder, join);
    e->is_reachable = true;
}

/* The usual callee has the call's type, so a match needs no other check. All else is dispatched. */
static void emit_guarded(struct emitter *e, struct function *usual, LLVMValueRef element,
                         const LLVMValueRef *arguments)
{
    const struct wasm_instruction *call = &e->scope->step->instruction;
    uint32_t height = e->scope->height;
    LLVMBasicBlockRef match = new_block(e), other = new_block(e), join = new_block(e);
    begin_site(e, 0);
    LLVMValueRef found = opcode_is_reference_call(call->opcode)
                             ? convert(e, LLVMIntToPtr, element, e->pointer)
                             : table_element(e, call->second_index, element, other);
    LLVMValueRef is_usual = test_integers(e, LLVMIntEQ, found, direct_callable(e, usual->index));
    set_branch_weights(e, llvm.BuildCondBr(e->builder, is_usual, match, other),
                       (uint32_t[]){USUAL_CALLEE_WEIGHT, 1}, 2);
    enter_block(e, match);
    emit_inlined(e, usual, arguments);
    if (e->has_failed)
        return;
    join_with_results(e, join, height);
    enter_block(e, other);
    emit_dispatched(e, usual->signature, element, arguments);
    join_with_results(e, join, height);
    enter_block(e, join);
    for (uint32_t i = 0; i < usual->signature->result_count; i++)
        push_value(e, usual->signature->results[i], NULL);
}

void emit_call(struct emitter *e)
{
    const struct wasm_step *step = e->scope->step;
    const tapvm_signature *signature = wasm_call_signature(e->wasm, &step->instruction);
    LLVMValueRef element = opcode_is_direct_call(step->instruction.opcode) ? NULL : pop_value(e);
    LLVMValueRef arguments[signature->parameter_count + 1];
    for (uint32_t i = signature->parameter_count; i-- > 0;)
        arguments[i] = pop_value(e);
    raise_block_counter(e, step->counter);

    struct function *inlined = callee_to_inline(e);
    if (!inlined)
        emit_dispatched(e, signature, element, arguments);
    else if (element)
        emit_guarded(e, inlined, element, arguments);
    else
        emit_inlined(e, inlined, arguments);
}

void emit_native_return(struct emitter *e)
{
    uint32_t count = e->scope->function->signature->result_count;
    for (uint32_t i = count; i-- > 1;)
        store_slot(e, transfer_slot(e, i), pop_value(e));
    if (count)
        llvm.BuildRet(e->builder, pop_value(e));
    else
        llvm.BuildRetVoid(e->builder);
}

void emit_tail_call(struct emitter *e, enum helper helper)
{
    const struct function *function = e->recipe->function;
    LLVMValueRef registers[MOST_REGISTERS] = {direct_callable(e, function->index)};
    unsigned count = llvm.CountParams(e->function);
    for (unsigned i = 1; i < count; i++) {
        LLVMValueRef parameter = llvm.GetParam(e->function, i);
        registers[i] = helper == HELPER_RESUME ? llvm.GetUndef(llvm.TypeOf(parameter)) : parameter;
    }
    jump_to(e, helper_address(e, helper), registers);
}
