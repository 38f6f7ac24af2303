/* The instructions on typed references, structs, arrays and i31: see vm/state/heap_object.h. */
#include "vm/baseline/lowering_state.h"
#include "vm/state/heap_object.h"

static struct place interned_type(struct lowering *l, uint32_t index, unsigned spare)
{
    asm_load(&l->code, spare, IN_INSTANCE(signatures), WORD_BYTES);
    return at_offset(spare, (int64_t)(index * sizeof(void *)));
}

void require_subtype(struct lowering *l, uint32_t index, unsigned spare, uint32_t otherwise)
{
    const struct wasm_defined_type *type = &l->wasm->types[index];
    if (!type->is_final) {
        if (type->depth >= SUPERTYPES_ALWAYS_THERE)
            jump_if(l, at_offset(SCRATCH, offsetof(struct defined_type, depth)), IF_BELOW,
                    immediate(type->depth), sizeof(uint32_t), otherwise);
        size_t offset = offsetof(struct defined_type, supertypes) + type->depth * sizeof(void *);
        asm_load(&l->code, SCRATCH, at_offset(SCRATCH, (int64_t)offset), WORD_BYTES);
    }
    jump_if(l, in_register(SCRATCH), IF_NOT_EQUAL, interned_type(l, index, spare), WORD_BYTES,
            otherwise);
}

/* Of a reference that points to a function or an object. */
static void require_pointee(struct lowering *l, unsigned reference, wasm_type type,
                            uint32_t otherwise)
{
    size_t offset = wasm_erase(type) == TAPVM_FUNCREF ? offsetof(tapvm_callable, signature)
                                                      : offsetof(struct object, type);
    asm_load(&l->code, SCRATCH, at_offset(reference, (int64_t)offset), WORD_BYTES);
    if (type & WASM_DEFINED)
        return require_subtype(l, wasm_index_of(type), SCRATCH_2, otherwise);
    asm_load(&l->code, SCRATCH, at_offset(SCRATCH, offsetof(struct defined_type, form)), 1);
    struct place form = in_register(SCRATCH);
    enum wasm_heap_type heap = wasm_heap_of(type);
    if (heap == WASM_HEAP_EQ)
        return jump_if(l, form, IF_EQUAL, immediate(HOST_BOX_FORM), sizeof(uint32_t), otherwise);
    jump_if(l, form, IF_NOT_EQUAL,
            immediate(heap == WASM_HEAP_STRUCT ? WASM_STRUCT_FORM : WASM_ARRAY_FORM),
            sizeof(uint32_t), otherwise);
}

static void require_type(struct lowering *l, unsigned reference, wasm_type type, uint32_t otherwise)
{
    struct assembly *a = &l->code;
    enum wasm_heap_type heap = wasm_heap_of(type);
    uint32_t matches = label_new(a);
    jump_if_zero(l, reference, type & WASM_NON_NULL ? otherwise : matches);
    if (heap == WASM_HEAP_BOTTOM) {
        asm_jump(a, ALWAYS, otherwise);
    } else if (heap == WASM_HEAP_I31) {
        asm_test(a, reference, I31_TAG);
        asm_jump(a, IF_EQUAL, otherwise);
    } else if (heap != WASM_HEAP_TOP || type & WASM_DEFINED) {
        if (wasm_erase(type) == TAPVM_ANYREF) {
            asm_test(a, reference, I31_TAG);
            asm_jump(a, IF_NOT_EQUAL, heap == WASM_HEAP_EQ ? matches : otherwise);
        }
        require_pointee(l, reference, type, otherwise);
    }
    label_bind(a, matches);
}

unsigned test_reference(struct lowering *l, unsigned reference, wasm_type type)
{
    unsigned answer = register_take(l, TAPVM_I32);
    uint32_t done = label_new(&l->code);
    asm_constant(&l->code, answer, false);
    require_type(l, reference, type, done);
    asm_constant(&l->code, answer, true);
    label_bind(&l->code, done);
    return answer;
}

static unsigned not_null(struct lowering *l, struct operand *reference, enum trap_kind if_null)
{
    unsigned reg = operand_register(l, reference);
    jump_if_zero(l, reg, trap_label(l, if_null));
    return reg;
}

static void lower_cast(struct lowering *l, const struct wasm_instruction *cast)
{
    struct operand reference = operand_pop(l);
    unsigned reg = operand_register(l, &reference);
    if (cast->opcode == OP_REF_TEST || cast->opcode == OP_REF_TEST_NULL)
        return push_register(l, TAPVM_I32, test_reference(l, reg, cast->cast.target));
    if (cast->opcode == OP_REF_AS_NON_NULL)
        not_null(l, &reference, TRAP_NULL_REFERENCE);
    else
        require_type(l, reg, cast->cast.target, trap_label(l, TRAP_CAST_FAILURE));
    operand_push(l, reference);
}

/* Takes the struct, or the array and the index, from the stack. */
static struct place field_place(struct lowering *l, const struct wasm_defined_type *type,
                                uint32_t field)
{
    struct operand top = operand_pop(l);
    if (type->form == WASM_STRUCT_FORM)
        return at_offset(not_null(l, &top, TRAP_NULL_STRUCT),
                         (int64_t)sizeof(struct object) + type->fields[field].offset);
    operand_load(l, SCRATCH_2, &top);
    struct operand reference = operand_pop(l);
    unsigned array = not_null(l, &reference, TRAP_NULL_ARRAY);
    jump_if(l, in_register(SCRATCH_2), IF_NOT_BELOW,
            at_offset(array, offsetof(struct array, length)), sizeof(uint32_t),
            trap_label(l, TRAP_ARRAY_BOUNDS));
    unsigned scale_log2 = (unsigned)__builtin_ctz(type->fields->bytes);
    if (type->fields->bytes == VECTOR_BYTES) {
        asm_operate(&l->code, DO_ADD, in_register(SCRATCH_2), in_register(SCRATCH_2), WORD_BYTES);
        scale_log2--;
    }
    return at_index(array, SCRATCH_2, scale_log2, sizeof(struct array));
}

static void lower_get(struct lowering *l, const struct wasm_instruction *get)
{
    const struct wasm_defined_type *type = &l->wasm->types[get->index];
    uint32_t field = get->second_index;
    tapvm_type result_type = type->signature.parameters[field];
    struct place place = field_place(l, type, field);
    unsigned result = result_register(l, result_type, NULL);
    if (get->opcode == OP_STRUCT_GET_S || get->opcode == OP_ARRAY_GET_S)
        asm_load_signed(&l->code, result, place, type->fields[field].bytes, sizeof(int32_t));
    else
        asm_load(&l->code, result, place, type->fields[field].bytes);
    push_register(l, result_type, result);
}

static void lower_set(struct lowering *l, const struct wasm_instruction *set)
{
    const struct wasm_defined_type *type = &l->wasm->types[set->index];
    struct operand value = operand_pop(l);
    operand_store(l, field_place(l, type, set->second_index), &value,
                  type->fields[set->second_index].bytes);
}

/* Into SCRATCH_2. The collector finds the operands in their slots. */
static void call_allocator(struct lowering *l, uint32_t bytes)
{
    mark_site(l, AT_FAULT);
    operands_copy_out(l);
    call_runtime(l, HELPER_ALLOCATE, &bytes, 1);
    asm_move(&l->code, SCRATCH_2, INTEGER_RESULT);
    cache_restore(l);
}

static void take_cell(struct lowering *l, unsigned size_class)
{
    struct assembly *a = &l->code;
    uint32_t bytes = heap_cell_bytes(size_class);
    uint32_t done = label_new(a), slowly = begin_cold(l);
    call_allocator(l, bytes);
    asm_jump(a, ALWAYS, done);
    end_cold(l);
    size_t run = offsetof(tapvm_store, heap.runs) + size_class * sizeof(struct heap_run);
    struct place next = at_offset(SCRATCH, (int64_t)(run + offsetof(struct heap_run, next)));
    struct place end = at_offset(SCRATCH, (int64_t)(run + offsetof(struct heap_run, end)));
    asm_load(a, SCRATCH, IN_INSTANCE(store), WORD_BYTES);
    asm_load(a, SCRATCH_2, next, WORD_BYTES);
    jump_if(l, in_register(SCRATCH_2), IF_EQUAL, end, WORD_BYTES, slowly);
    asm_operate(a, DO_ADD, next, immediate(bytes), WORD_BYTES);
    label_bind(a, done);
}

/* struct.new and array.new_fixed, whose sizes are constants. */
static void lower_new(struct lowering *l, const struct wasm_instruction *new)
{
    struct assembly *a = &l->code;
    const struct wasm_defined_type *type = &l->wasm->types[new->index];
    bool is_array = new->opcode == OP_ARRAY_NEW_FIXED;
    uint32_t count = wasm_input_count(l->wasm, new);
    uint32_t bytes = is_array ? sizeof(struct array) + count * type->fields->bytes
                              : sizeof(struct object) + type->field_bytes;
    if (heap_class_for(bytes) == HEAP_LARGE_CLASS)
        call_allocator(l, bytes);
    else
        take_cell(l, heap_class_for(bytes));
    asm_load(a, SCRATCH, interned_type(l, new->index, SCRATCH), WORD_BYTES);
    asm_store(a, at_offset(SCRATCH_2, offsetof(struct object, type)), in_register(SCRATCH),
              WORD_BYTES);
    if (is_array)
        asm_store(a, at_offset(SCRATCH_2, offsetof(struct array, length)), immediate(count),
                  sizeof(uint32_t));
    for (uint32_t i = 0; i < count; i++) {
        const struct wasm_field *field = &type->fields[is_array ? 0 : i];
        size_t offset = is_array ? sizeof(struct array) + (size_t)i * field->bytes
                                 : sizeof(struct object) + field->offset;
        operand_store(l, at_offset(SCRATCH_2, (int64_t)offset), &l->stack[l->height - count + i],
                      field->bytes);
    }
    operands_drop_to(l, l->height - count);
    unsigned result = result_register(l, TAPVM_ANYREF, NULL);
    asm_move(a, result, SCRATCH_2);
    push_register(l, TAPVM_ANYREF, result);
}

static void lower_length(struct lowering *l)
{
    struct operand array = operand_pop(l);
    struct place length =
        at_offset(not_null(l, &array, TRAP_NULL_ARRAY), offsetof(struct array, length));
    unsigned result = result_register(l, TAPVM_I32, &array);
    asm_load(&l->code, result, length, sizeof(uint32_t));
    push_register(l, TAPVM_I32, result);
}

static void lower_i31(struct lowering *l, enum opcode opcode)
{
    struct operand input = operand_pop(l);
    unsigned reg = operand_writable(l, &input);
    if (opcode == OP_REF_I31) {
        asm_address(&l->code, reg, at_index(reg, reg, 0, I31_TAG), sizeof(uint32_t));
        return push_register(l, TAPVM_ANYREF, reg);
    }
    not_null(l, &input, TRAP_NULL_I31);
    asm_operate(&l->code, opcode == OP_I31_GET_S ? DO_SHIFT_SIGNED : DO_SHIFT_RIGHT,
                in_register(reg), immediate(1), sizeof(uint32_t));
    push_register(l, TAPVM_I32, reg);
}

void lower_object(struct lowering *l)
{
    const struct wasm_instruction *instruction = &l->step->instruction;
    switch (instruction->opcode) {
    case OP_REF_FUNC: {
        unsigned result = result_register(l, TAPVM_FUNCREF, NULL);
        load_callable(l, result, instruction->index);
        return push_register(l, TAPVM_FUNCREF, result);
    }
    case OP_REF_AS_NON_NULL:
    case OP_REF_TEST ... OP_REF_CAST_NULL:
        return lower_cast(l, instruction);
    case OP_STRUCT_NEW:
    case OP_ARRAY_NEW_FIXED:
        return lower_new(l, instruction);
    case OP_STRUCT_GET ... OP_STRUCT_GET_U:
    case OP_ARRAY_GET ... OP_ARRAY_GET_U:
        return lower_get(l, instruction);
    case OP_STRUCT_SET:
    case OP_ARRAY_SET:
        return lower_set(l, instruction);
    case OP_ARRAY_LEN:
        return lower_length(l);
    case OP_REF_I31 ... OP_I31_GET_U:
        return lower_i31(l, instruction->opcode);
    default: {
        uint32_t constants[] = {instruction->opcode, instruction->index, instruction->second_index};
        tapvm_type result =
            l->step->result_count ? wasm_object_result(l->wasm, instruction) : TAPVM_I32;
        lower_in_runtime(l, AT_FAULT, HELPER_OBJECT, constants, COUNT_OF(constants), result);
    }
    }
}
