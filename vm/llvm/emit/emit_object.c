/*
 * Emits the instructions on typed references, structs, arrays and i31: see heap_object.h.
 *
 * The collector finds an object by any address inside it. No load from one may be marked invariant:
 * since an array's length is read again after each call, an address inside it stays in the frame,
 * whatever LLVM makes of the addresses of its elements.
 */
#include <sys/param.h>

#include "vm/llvm/emit/emitter.h"
#include "vm/state/heap_object.h"

/* Past this, struct.new_default is left to the runtime. */
#define MOST_CLEARED_FIELDS 32

static LLVMValueRef as_pointer(const struct emitter *e, LLVMValueRef reference)
{
    return convert(e, LLVMIntToPtr, reference, e->pointer);
}

LLVMValueRef is_null_reference(const struct emitter *e, LLVMValueRef reference)
{
    return test_integers(e, LLVMIntEQ, reference, constant_i64(e, 0));
}

static LLVMValueRef object_of(struct emitter *e, LLVMValueRef reference, enum trap_kind if_null)
{
    trap_if(e, is_null_reference(e, reference), if_null);
    return as_pointer(e, reference);
}

static LLVMValueRef interned_type(const struct emitter *e, uint32_t index)
{
    LLVMValueRef types =
        load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, signatures));
    return load_field(e, e->pointer, types, index * sizeof(void *));
}

/* For a value that two paths give, which is read at once where they meet. */
static LLVMValueRef merging_variable(const struct emitter *e, LLVMValueRef *cache, LLVMTypeRef type)
{
    if (!*cache)
        *cache = llvm.BuildAlloca(e->prologue, type, "");
    return *cache;
}

/* Casts */

LLVMValueRef is_subtype_of(const struct emitter *e, LLVMValueRef found, uint32_t index)
{
    const struct wasm_defined_type *type = &e->wasm->types[index];
    if (!type->is_final) {
        LLVMValueRef depth = constant_i32(e, type->depth);
        if (type->depth >= SUPERTYPES_ALWAYS_THERE) {
            LLVMValueRef own = load_field(e, e->i32, found, offsetof(struct defined_type, depth));
            depth = choose(e, test_integers(e, LLVMIntULT, own, depth), own, depth);
        }
        found =
            load_field(e, e->pointer, llvm.BuildGEP2(e->builder, e->pointer, found, &depth, 1, ""),
                       offsetof(struct defined_type, supertypes));
    }
    return test_integers(e, LLVMIntEQ, found, interned_type(e, index));
}

/* Of a reference that points to a function or an object. */
static LLVMValueRef pointee_matches(const struct emitter *e, LLVMValueRef reference, wasm_type type)
{
    size_t offset = wasm_erase(type) == TAPVM_FUNCREF ? offsetof(tapvm_callable, signature)
                                                      : offsetof(struct object, type);
    LLVMValueRef found = load_field(e, e->pointer, as_pointer(e, reference), offset);
    if (type & WASM_DEFINED)
        return is_subtype_of(e, found, wasm_index_of(type));
    LLVMValueRef form = load_field(e, e->byte, found, offsetof(struct defined_type, form));
    enum wasm_heap_type heap = wasm_heap_of(type);
    unsigned named = heap == WASM_HEAP_EQ       ? HOST_BOX_FORM
                     : heap == WASM_HEAP_STRUCT ? WASM_STRUCT_FORM
                                                : WASM_ARRAY_FORM;
    return test_integers(e, heap == WASM_HEAP_EQ ? LLVMIntNE : LLVMIntEQ, form,
                         llvm.ConstInt(e->byte, named, false));
}

static void answer_if(struct emitter *e, LLVMValueRef condition, bool answer,
                      LLVMBasicBlockRef done)
{
    LLVMBasicBlockRef next = new_block(e);
    llvm.BuildStore(e->builder, llvm.ConstInt(e->flag, answer, false), e->cast_answer);
    llvm.BuildCondBr(e->builder, condition, done, next);
    enter_block(e, next);
}

LLVMValueRef reference_is(struct emitter *e, LLVMValueRef reference, wasm_type type)
{
    enum wasm_heap_type heap = wasm_heap_of(type);
    bool is_nullable = !(type & WASM_NON_NULL);
    LLVMValueRef is_null = is_null_reference(e, reference);
    LLVMValueRef null_answer = llvm.ConstInt(e->flag, is_nullable, false);
    LLVMValueRef is_i31 = test_integers(
        e, LLVMIntNE, apply(e, LLVMAnd, reference, constant_i64(e, I31_TAG)), constant_i64(e, 0));
    if (heap == WASM_HEAP_I31)
        return choose(e, is_null, null_answer, is_i31);
    if (heap == WASM_HEAP_BOTTOM || (heap == WASM_HEAP_TOP && !(type & WASM_DEFINED)))
        return choose(e, is_null, null_answer,
                      llvm.ConstInt(e->flag, heap == WASM_HEAP_TOP, false));

    LLVMValueRef answer = merging_variable(e, &e->cast_answer, e->flag);
    LLVMBasicBlockRef done = new_block(e);
    answer_if(e, is_null, is_nullable, done);
    if (wasm_erase(type) == TAPVM_ANYREF)
        answer_if(e, is_i31, heap == WASM_HEAP_EQ, done);
    llvm.BuildStore(e->builder, pointee_matches(e, reference, type), answer);
    llvm.BuildBr(e->builder, done);
    enter_block(e, done);
    return load_field(e, e->flag, answer, 0);
}

/* Leaves the reference where it is. */
static void emit_check(struct emitter *e, const struct wasm_instruction *check)
{
    LLVMValueRef reference = read_operand(e, e->scope, e->scope->height - 1);
    if (check->opcode == OP_REF_AS_NON_NULL)
        trap_if(e, is_null_reference(e, reference), TRAP_NULL_REFERENCE);
    else
        trap_if(e, llvm.BuildNot(e->builder, reference_is(e, reference, check->cast.target), ""),
                TRAP_CAST_FAILURE);
}

/* Fields and elements */

static LLVMTypeRef stored_type(const struct emitter *e, const struct wasm_defined_type *type,
                               uint32_t field)
{
    if (field_is_packed(&type->fields[field]))
        return llvm.IntTypeInContext(e->context, 8 * type->fields[field].bytes);
    return e->types[type->signature.parameters[field]];
}

static LLVMValueRef as_field_access(LLVMValueRef access, const struct wasm_field *field)
{
    llvm.SetAlignment(access, MIN(field->bytes, sizeof(uint64_t)));
    return access;
}

static void store_field(const struct emitter *e, const struct wasm_defined_type *type,
                        uint32_t field, LLVMValueRef address, LLVMValueRef value)
{
    if (field_is_packed(&type->fields[field]))
        value = convert(e, LLVMTrunc, value, stored_type(e, type, field));
    as_field_access(llvm.BuildStore(e->builder, value, address), &type->fields[field]);
}

static LLVMValueRef array_length(const struct emitter *e, LLVMValueRef array)
{
    return load_field(e, e->i32, array, offsetof(struct array, length));
}

/* Takes the struct, or the array and the index, from the stack. */
static LLVMValueRef accessed_address(struct emitter *e, const struct wasm_defined_type *type,
                                     uint32_t field)
{
    if (type->form == WASM_STRUCT_FORM)
        return field_address(e, object_of(e, pop_value(e), TRAP_NULL_STRUCT),
                             sizeof(struct object) + type->fields[field].offset);
    LLVMValueRef index = pop_value(e);
    LLVMValueRef array = object_of(e, pop_value(e), TRAP_NULL_ARRAY);
    trap_if(e, test_integers(e, LLVMIntUGE, index, array_length(e, array)), TRAP_ARRAY_BOUNDS);
    index = convert(e, LLVMZExt, index, e->i64);
    return llvm.BuildGEP2(e->builder, stored_type(e, type, 0),
                          field_address(e, array, sizeof(struct array)), &index, 1, "");
}

static void emit_get(struct emitter *e, const struct wasm_instruction *get)
{
    const struct wasm_defined_type *type = &e->wasm->types[get->index];
    uint32_t field = get->second_index;
    LLVMValueRef value = as_field_access(
        load_field(e, stored_type(e, type, field), accessed_address(e, type, field), 0),
        &type->fields[field]);
    bool is_signed = get->opcode == OP_STRUCT_GET_S || get->opcode == OP_ARRAY_GET_S;
    if (field_is_packed(&type->fields[field]))
        value = convert(e, is_signed ? LLVMSExt : LLVMZExt, value, e->i32);
    push_value(e, type->signature.parameters[field], value);
}

static void emit_set(struct emitter *e, const struct wasm_instruction *set)
{
    const struct wasm_defined_type *type = &e->wasm->types[set->index];
    LLVMValueRef value = pop_value(e);
    store_field(e, type, set->second_index, accessed_address(e, type, set->second_index), value);
}

/* Allocation */

static LLVMValueRef call_allocator(struct emitter *e, uint32_t bytes)
{
    begin_site(e, AT_FAULT);
    return call_helper(e, HELPER_ALLOCATE, (LLVMValueRef[]){constant_i32(e, bytes)}, 1);
}

static LLVMValueRef take_cell(struct emitter *e, unsigned size_class)
{
    LLVMValueRef object = merging_variable(e, &e->new_object, e->pointer);
    LLVMValueRef store = load_field(e, e->pointer, e->instance, offsetof(tapvm_instance, store));
    LLVMValueRef run = field_address(
        e, store, offsetof(tapvm_store, heap.runs) + size_class * sizeof(struct heap_run));
    LLVMValueRef next = load_field(e, e->pointer, run, offsetof(struct heap_run, next));
    LLVMValueRef end = load_field(e, e->pointer, run, offsetof(struct heap_run, end));
    LLVMBasicBlockRef done = new_block(e);
    LLVMBasicBlockRef usual = branch_if_rarely(e, test_integers(e, LLVMIntEQ, next, end));
    llvm.BuildStore(e->builder, call_allocator(e, heap_cell_bytes(size_class)), object);
    llvm.BuildBr(e->builder, done);
    llvm.PositionBuilderAtEnd(e->builder, usual);
    llvm.BuildStore(e->builder, field_address(e, next, heap_cell_bytes(size_class)),
                    field_address(e, run, offsetof(struct heap_run, next)));
    llvm.BuildStore(e->builder, next, object);
    llvm.BuildBr(e->builder, done);
    enter_block(e, done);
    return load_field(e, e->pointer, object, 0);
}

/* struct.new, struct.new_default and array.new_fixed, whose sizes are constants. */
static void emit_new(struct emitter *e, const struct wasm_instruction *new)
{
    const struct wasm_defined_type *type = &e->wasm->types[new->index];
    bool is_array = new->opcode == OP_ARRAY_NEW_FIXED;
    uint32_t count = is_array ? new->second_index : type->signature.parameter_count;
    uint32_t bytes = is_array ? sizeof(struct array) + count * type->fields->bytes
                              : sizeof(struct object) + type->field_bytes;
    unsigned size_class = heap_class_for(bytes);
    LLVMValueRef object =
        size_class == HEAP_LARGE_CLASS ? call_allocator(e, bytes) : take_cell(e, size_class);
    llvm.BuildStore(e->builder, interned_type(e, new->index), object);
    if (is_array)
        llvm.BuildStore(e->builder, constant_i32(e, count),
                        field_address(e, object, offsetof(struct array, length)));
    for (uint32_t i = count; i-- > 0;) {
        uint32_t field = is_array ? 0 : i;
        size_t offset = is_array ? sizeof(struct array) + (size_t)i * type->fields->bytes
                                 : sizeof(struct object) + type->fields[i].offset;
        store_field(e, type, field, field_address(e, object, offset),
                    new->opcode == OP_STRUCT_NEW_DEFAULT
                        ? llvm.ConstNull(e->types[type->signature.parameters[i]])
                        : pop_value(e));
    }
    push_value(e, TAPVM_ANYREF, convert(e, LLVMPtrToInt, object, e->i64));
}

static void emit_in_runtime(struct emitter *e, const struct wasm_step *step)
{
    const struct wasm_instruction *instruction = &step->instruction;
    for (uint32_t i = step->input_count; i-- > 0;)
        store_slot(e, transfer_slot(e, i), pop_value(e));
    LLVMValueRef arguments[] = {constant_i32(e, instruction->opcode),
                                constant_i32(e, instruction->index),
                                constant_i32(e, instruction->second_index)};
    begin_site(e, AT_FAULT);
    call_helper(e, HELPER_OBJECT, arguments, COUNT_OF(arguments));
    if (step->result_count)
        push_value(e, wasm_object_result(e->wasm, instruction),
                   load_field(e, e->i64, transfer_slot(e, 0), 0));
}

static void emit_i31(struct emitter *e, enum opcode opcode)
{
    LLVMValueRef input = pop_value(e), one = constant_i32(e, 1);
    if (opcode == OP_REF_I31) {
        LLVMValueRef tagged =
            apply(e, LLVMOr, apply(e, LLVMShl, input, one), constant_i32(e, I31_TAG));
        return push_value(e, TAPVM_ANYREF, convert(e, LLVMZExt, tagged, e->i64));
    }
    trap_if(e, is_null_reference(e, input), TRAP_NULL_I31);
    push_value(e, TAPVM_I32,
               apply(e, opcode == OP_I31_GET_S ? LLVMAShr : LLVMLShr,
                     convert(e, LLVMTrunc, input, e->i32), one));
}

static void emit_function_reference(struct emitter *e, uint32_t index)
{
    size_t offset = offsetof(tapvm_instance, callables) + index * sizeof(tapvm_callable);
    push_value(e, TAPVM_FUNCREF,
               load_field(e, e->i64, e->instance, offset + offsetof(tapvm_callable, target)));
}

void emit_object(struct emitter *e)
{
    const struct wasm_instruction *instruction = &e->scope->step->instruction;
    switch (instruction->opcode) {
    case OP_REF_FUNC:
        return emit_function_reference(e, instruction->index);
    case OP_REF_EQ: {
        LLVMValueRef right = pop_value(e);
        return push_value(e, TAPVM_I32, test_integers(e, LLVMIntEQ, pop_value(e), right));
    }
    case OP_REF_AS_NON_NULL:
    case OP_REF_CAST ... OP_REF_CAST_NULL:
        return emit_check(e, instruction);
    case OP_REF_TEST ... OP_REF_TEST_NULL:
        return push_value(e, TAPVM_I32, reference_is(e, pop_value(e), instruction->cast.target));
    case OP_STRUCT_NEW_DEFAULT:
        if (e->wasm->types[instruction->index].signature.parameter_count > MOST_CLEARED_FIELDS)
            break;
        return emit_new(e, instruction);
    case OP_STRUCT_NEW:
    case OP_ARRAY_NEW_FIXED:
        return emit_new(e, instruction);
    case OP_STRUCT_GET ... OP_STRUCT_GET_U:
    case OP_ARRAY_GET ... OP_ARRAY_GET_U:
        return emit_get(e, instruction);
    case OP_STRUCT_SET:
    case OP_ARRAY_SET:
        return emit_set(e, instruction);
    case OP_ARRAY_LEN:
        return push_value(e, TAPVM_I32,
                          array_length(e, object_of(e, pop_value(e), TRAP_NULL_ARRAY)));
    case OP_REF_I31 ... OP_I31_GET_U:
        return emit_i31(e, instruction->opcode);
    default:
        break;
    }
    emit_in_runtime(e, e->scope->step);
}
