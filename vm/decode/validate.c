/*
 * The typing rule of each instruction, applied in one pass over a body. It keeps a stack of
 * labels of its own, since the control-flow graph (vm/flow/graph.h) needs a body that is valid.
 * https://webassembly.github.io/spec/core/valid/instructions.html
 */
#include "vm/decode/validate.h"

#include <stdlib.h>
#include <string.h>

#include "vm/decode/validate_exception.h"
#include "vm/decode/validate_fast.h"
#include "vm/decode/validate_object.h"
#include "vm/decode/validate_storage.h"
#include "vm/module/encoding.h"
#include "vm/module/instruction.h"

#define FREE_COMPARISONS 10000000
#define COMPARISONS_PER_BYTE 16

struct validator {
    struct type_stack stack;
    const struct wasm_module *module;
    const struct code_context *context;
    struct wasm_function *function;
    uint32_t counter_count;
    uint32_t local_count, module_local_count;
    uint32_t plain_locals; /* how many come before the first that starts unset */
    wasm_type local_types[WASM_MAX_LOCALS];
    wasm_type operand_types[WASM_MAX_HEIGHT];
};

static inline void apply_fixed_effect(struct type_stack *stack, const struct opcode_effect *effect)
{
    for (unsigned i = effect->input_count; i > 0; i--)
        stack_pop(stack, effect->inputs[i - 1]);
    if (effect->result_count)
        stack_push(stack, effect->result);
}

static void apply_call(struct validator *validator, enum opcode opcode,
                       const struct wasm_signature *type)
{
    struct type_stack *stack = &validator->stack;
    stack_pop_all(stack, type->parameters, type->parameter_count);
    if (!opcode_is_tail_call(opcode))
        return stack_push_all(stack, type->results, type->result_count);
    const struct wasm_signature *own = &stack->controls.items[0].type;
    if (type->result_count != own->result_count ||
        !stack_types_match(stack, type->results, own->results, own->result_count))
        stack_fail(stack, "type mismatch: the callee's results are not this function's");
    validator->function->has_tail_call = true;
    stack_make_unreachable(stack);
}

static void check_block(struct validator *validator, enum opcode opcode)
{
    struct type_stack *stack = &validator->stack;
    static const struct wasm_signature empty;
    struct wasm_signature type;
    bool is_empty = reader_left(&stack->reader) && *stack->reader.at == WASM_EMPTY_BLOCK_CODE;
    if (is_empty)
        stack->reader.at++;
    else
        read_block_type(&stack->reader, validator->module, &type);
    if (opcode == OP_IF)
        stack_pop(stack, TAPVM_I32);
    stack_open(stack, opcode, is_empty ? &empty : &type);
}

/* The types that a branch to the next label carries. */
static inline struct type_list read_label(struct type_stack *stack)
{
    uint32_t depth;
    if (!read_index(&stack->reader, (uint32_t)stack->controls.count, "label", &depth))
        return (struct type_list){0};
    return stack_label(stack, depth);
}

static void check_branch(struct type_stack *stack, enum opcode opcode)
{
    struct type_list carried = read_label(stack);
    if (opcode == OP_BR_IF)
        stack_pop(stack, TAPVM_I32);
    stack_pop_all(stack, carried.types, carried.count);
    if (opcode == OP_BR_IF)
        stack_push_all(stack, carried.types, carried.count);
    else
        stack_make_unreachable(stack);
}

static void check_branch_table(struct type_stack *stack)
{
    uint32_t count = read_u32(&stack->reader);
    stack_pop(stack, TAPVM_I32);
    struct type_list checked = read_label(stack);
    stack_expect_all(stack, checked.types, checked.count);
    for (uint32_t i = 0; i < count && !stack->reader.error; i++) {
        struct type_list carried = read_label(stack);
        if (carried.count != checked.count)
            stack_fail(stack, "type mismatch: one label takes %u values and another %u",
                       checked.count, carried.count);
        else if (carried.types != checked.types)
            stack_expect_all(stack, carried.types, carried.count);
        checked = carried;
    }
    stack_make_unreachable(stack);
}

static void check_return(struct type_stack *stack)
{
    const struct wasm_signature *type = &stack->controls.items[0].type;
    stack_pop_all(stack, type->results, type->result_count);
    stack_make_unreachable(stack);
}

static void check_select(struct type_stack *stack)
{
    stack_pop(stack, TAPVM_I32);
    wasm_type type = stack_pop_checked(stack, TYPE_UNKNOWN);
    if (type != TYPE_UNKNOWN && type_is_reference(type))
        stack_fail(stack, "type mismatch: choosing a reference needs a result type");
    stack_pop_checked(stack, type);
    stack_push(stack, type);
}

static void check_typed_select(struct type_stack *stack)
{
    if (read_u32(&stack->reader) != 1)
        stack_fail(stack, "invalid result arity: there must be one result type");
    wasm_type type = read_value_type(&stack->reader, stack->module);
    stack_pop(stack, TAPVM_I32);
    stack_pop(stack, type);
    stack_pop(stack, type);
    stack_push(stack, type);
}

static inline void check_local(struct validator *validator, enum opcode opcode)
{
    struct type_stack *stack = &validator->stack;
    uint32_t index;
    if (!read_index(&stack->reader, validator->local_count, "local", &index))
        return;
    if (validator->local_types[index] & LOCAL_IS_UNSET) {
        if (opcode == OP_LOCAL_GET)
            stack_fail(stack, "uninitialized local %u", index);
        stack_note_set(stack, index);
    }
    if (opcode != OP_LOCAL_GET)
        stack_pop(stack, validator->local_types[index]);
    if (opcode != OP_LOCAL_SET)
        stack_push(stack, validator->local_types[index]);
}

static void check_global(struct validator *validator, enum opcode opcode)
{
    struct type_stack *stack = &validator->stack;
    uint32_t index;
    if (!read_index(&stack->reader, validator->module->global_count, "global", &index))
        return;
    const struct wasm_global *global = &validator->module->globals[index];
    if (opcode == OP_GLOBAL_GET)
        stack_push(stack, global->exact);
    else if (global->is_mutable)
        stack_pop(stack, global->exact);
    else
        stack_fail(stack, "global is immutable");
}

static void check_call(struct validator *validator, enum opcode opcode)
{
    uint32_t index;
    if (read_index(&validator->stack.reader, validator->module->function_count, "function", &index))
        apply_call(validator, opcode,
                   &validator->module->types[validator->module->functions[index].type].exact);
}

static void check_function_reference(struct validator *validator)
{
    uint32_t index;
    if (!read_index(&validator->stack.reader, validator->module->function_count, "function",
                    &index))
        return;
    if (!validator->context->is_referenced[index])
        stack_fail(&validator->stack, "undeclared function reference %u", index);
    stack_push(&validator->stack, wasm_function_reference(validator->module, index));
}

static void check_indirect_call(struct validator *validator, enum opcode opcode)
{
    uint32_t index;
    if (!read_function_type(&validator->stack.reader, validator->module, &index))
        return;
    check_call_table(&validator->stack);
    apply_call(validator, opcode, &validator->module->types[index].exact);
}

static void check_reference_call(struct validator *validator, enum opcode opcode)
{
    uint32_t index;
    if (!read_function_type(&validator->stack.reader, validator->module, &index))
        return;
    stack_pop(&validator->stack, validator->module->types[index].references[0]);
    apply_call(validator, opcode, &validator->module->types[index].exact);
}

static void check_wide_arithmetic(struct type_stack *stack, const struct opcode_effect *effect)
{
    for (unsigned i = 0; i < effect->input_count; i++)
        stack_pop(stack, TAPVM_I64);
    stack_push(stack, TAPVM_I64);
    stack_push(stack, TAPVM_I64);
}

/* The immediates of an instruction whose stack effect does not depend on them. */
static inline __attribute__((always_inline)) void
check_immediates(struct validator *validator, const struct opcode_effect *effect)
{
    switch (effect->immediates) {
    case IMMEDIATE_NONE:
        break;
    case IMMEDIATE_ORDERING:
        read_ordering(&validator->stack.reader);
        break;
    case IMMEDIATE_I32:
        read_signed(&validator->stack.reader, 32);
        break;
    case IMMEDIATE_I64:
        read_signed(&validator->stack.reader, 64);
        break;
    case IMMEDIATE_SHUFFLE:
        for (unsigned i = 0; i < VECTOR_BYTES; i++)
            read_lane(&validator->stack, 2 * VECTOR_BYTES);
        break;
    case IMMEDIATE_LANE_OF_2 ... IMMEDIATE_LANE_OF_16:
        read_lane(&validator->stack, opcode_lane_count(effect));
        break;
    default:
        read_constant_bits(&validator->stack.reader, effect->immediates, (uint64_t[2]){0});
    }
}

/* The instructions that could end a counted block; see vm/flow/graph.h. */
static inline void check_control(struct validator *validator, enum opcode opcode)
{
    struct type_stack *stack = &validator->stack;
    validator->counter_count++;
    switch (opcode) {
    case OP_UNREACHABLE:
        stack_make_unreachable(stack);
        break;
    case OP_IF:
    case OP_LOOP:
        check_block(validator, opcode);
        break;
    case OP_ELSE:
        stack_else(stack);
        break;
    case OP_END:
        stack_end(stack);
        break;
    case OP_BR_TABLE:
        check_branch_table(stack);
        break;
    case OP_RETURN:
        check_return(stack);
        break;
    case OP_CALL:
    case OP_RETURN_CALL:
        check_call(validator, opcode);
        break;
    case OP_CALL_INDIRECT:
    case OP_RETURN_CALL_INDIRECT:
        check_indirect_call(validator, opcode);
        break;
    case OP_CALL_REF:
    case OP_RETURN_CALL_REF:
        check_reference_call(validator, opcode);
        break;
    case OP_BR_ON_NULL ... OP_BR_ON_NON_NULL:
    case OP_BR_ON_CAST ... OP_BR_ON_CAST_FAIL:
        check_object_instruction(stack, validator->context, opcode);
        break;
    case OP_CATCH ... OP_THROW_REF:
    case OP_DELEGATE ... OP_CATCH_ALL:
        check_exception_instruction(stack, opcode);
        break;
    default:
        check_branch(stack, opcode);
    }
}

static inline void check_instruction(struct validator *validator, enum opcode opcode)
{
    struct type_stack *stack = &validator->stack;
    switch (opcode) {
    case OP_UNREACHABLE:
    case OP_LOOP ... OP_ELSE:
    case OP_CATCH ... OP_RETURN_CALL_REF:
    case OP_BR_ON_NULL ... OP_BR_ON_NON_NULL:
    case OP_BR_ON_CAST ... OP_BR_ON_CAST_FAIL:
    case OP_DELEGATE ... OP_CATCH_ALL:
        check_control(validator, opcode);
        break;
    case OP_TRY:
    case OP_TRY_TABLE:
        validator->function->has_try = true;
        check_exception_instruction(stack, opcode);
        break;
    case OP_BLOCK:
        check_block(validator, opcode);
        break;
    case OP_DROP:
        stack_pop_checked(stack, TYPE_UNKNOWN);
        break;
    case OP_SELECT:
        check_select(stack);
        break;
    case OP_SELECT_TYPED:
        check_typed_select(stack);
        break;
    case OP_LOCAL_GET:
    case OP_LOCAL_SET:
    case OP_LOCAL_TEE:
        check_local(validator, opcode);
        break;
    case OP_GLOBAL_GET:
    case OP_GLOBAL_SET:
        check_global(validator, opcode);
        break;
    case OP_TABLE_GET ... OP_TABLE_SET:
    case OP_TABLE_INIT ... OP_TABLE_FILL:
        check_table_instruction(stack, opcode);
        break;
    case OP_MEMORY_SIZE ... OP_MEMORY_GROW:
    case OP_MEMORY_INIT ... OP_MEMORY_FILL:
        check_memory_instruction(stack, validator->context, opcode);
        break;
    case OP_I64_ADD128 ... OP_I64_MUL_WIDE_U:
        check_wide_arithmetic(stack, &opcode_effects[opcode]);
        break;
    case OP_REF_NULL:
        stack_push(stack, read_heap_type(&stack->reader, stack->module));
        break;
    case OP_REF_IS_NULL:
        stack_pop_reference(stack);
        stack_push(stack, TAPVM_I32);
        break;
    case OP_REF_EQ ... OP_REF_AS_NON_NULL:
    case OP_STRUCT_NEW ... OP_REF_CAST_NULL:
    case OP_ANY_CONVERT_EXTERN ... OP_I31_GET_U:
        check_object_instruction(stack, validator->context, opcode);
        break;
    case OP_REF_FUNC:
        check_function_reference(validator);
        break;
    default:
        validator->counter_count += opcode_is_wait(opcode);
        if (opcode_effects[opcode].access_bytes)
            return check_access(stack, opcode);
        check_immediates(validator, &opcode_effects[opcode]);
        apply_fixed_effect(stack, &opcode_effects[opcode]);
    }
}

static void expect_end_of_body(struct reader *reader, size_t open_blocks)
{
    if (open_blocks)
        reader_fail(reader, reader->at, TAPVM_ERROR_MALFORMED, "unexpected end: `end` is missing");
    else if (reader_left(reader))
        reader_fail(reader, reader->at, TAPVM_ERROR_MALFORMED, "code follows the last `end`");
}

/* It goes past the index of a block's type, which may be one that the module lacks. */
static enum opcode skip_instruction(struct reader *reader, const struct wasm_module *module)
{
    enum opcode opcode = opcode_find(0, *reader->at);
    if (opcode != OPCODE_COUNT && opcode_effects[opcode].immediates == IMMEDIATE_BLOCK &&
        reader_left(reader) > 1 && reader->at[1] < LEB_SIGN) {
        reader->at += 2;
        return opcode;
    }
    struct wasm_instruction instruction;
    read_instruction(reader, module, &instruction);
    return instruction.opcode;
}

/* Damaged bytes tend to break a typing rule first. The damage is the cause, so it is reported. */
static void prefer_malformed(struct validator *validator, const uint8_t *code)
{
    struct reader *reader = &validator->stack.reader;
    struct reader again = *reader;
    again.at = code;
    again.error = NULL;
    size_t open_blocks = 1;
    while (reader_left(&again) && open_blocks) {
        enum opcode opcode = skip_instruction(&again, validator->module);
        open_blocks += opcode_opens_block(opcode);
        open_blocks -= opcode_closes_block(opcode);
    }
    expect_end_of_body(&again, open_blocks);
    if (again.error && tapvm_error_kind_of(again.error) != TAPVM_ERROR_INVALID) {
        tapvm_error_free(reader->error);
        reader->error = again.error;
    } else {
        tapvm_error_free(again.error);
    }
}

static void check_code(struct validator *validator)
{
    struct type_stack *stack = &validator->stack;
    struct reader *reader = &stack->reader;
    const uint8_t *code = reader->at;
    /* A failure moves the reader to its end, and so leaves the loop too. */
    while (reader->at < reader->end && stack->controls.count) {
        skip_plain_code(stack, validator->module, validator->plain_locals);
        stack->instruction = reader->at;
        check_instruction(validator, read_opcode(reader));
    }
    expect_end_of_body(reader, stack->controls.count);
    if (reader->error && tapvm_error_kind_of(reader->error) == TAPVM_ERROR_INVALID)
        prefer_malformed(validator, code);
}

static void read_locals(struct validator *validator, const struct wasm_signature *type)
{
    struct reader *reader = &validator->stack.reader;
    const uint8_t *where = reader->at;
    uint64_t total = validator->plain_locals = type->parameter_count;
    for (uint32_t i = 0; i < total; i++)
        validator->local_types[i] = type->parameters[i];
    for (uint32_t runs = read_u32(reader); runs > 0 && !reader->error; runs--) {
        uint32_t count = read_u32(reader);
        wasm_type local_type = read_value_type(reader, validator->module);
        if (local_type & WASM_NON_NULL)
            local_type |= LOCAL_IS_UNSET;
        else if (validator->plain_locals == total)
            validator->plain_locals += count;
        if (total + count <= WASM_MAX_LOCALS)
            for (uint32_t i = 0; i < count; i++)
                validator->local_types[total + i] = local_type;
        total += count;
    }
    if (total - type->parameter_count > UINT32_MAX)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "too many locals");
    else if (total > WASM_MAX_LOCALS)
        reader_fail(reader, where, TAPVM_ERROR_LIMIT, "more than %u locals", WASM_MAX_LOCALS);
    else if (validator->module_local_count + total > WASM_MAX_MODULE_LOCALS)
        reader_fail(reader, where, TAPVM_ERROR_LIMIT, "more than %u locals in all functions",
                    WASM_MAX_MODULE_LOCALS);
    validator->local_count = (uint32_t)total;
    validator->module_local_count += validator->local_count;
}

static void check_body(struct validator *validator, struct wasm_function *function)
{
    struct reader *reader = &validator->stack.reader;
    const uint8_t *section_end = reader->end;
    struct wasm_bytes body = read_sized(reader);
    reader->at = body.data;
    reader->end = body.data + body.size;
    if (body.size > WASM_MAX_BODY_BYTES)
        reader_fail(reader, body.data, TAPVM_ERROR_LIMIT, "the body is larger than %u MiB",
                    WASM_MAX_BODY_BYTES >> 20);

    const struct wasm_signature *type = &validator->module->types[function->type].exact;
    validator->function = function;
    function->body_offset = reader_offset(reader);
    read_locals(validator, type);
    function->local_count = validator->local_count;
    function->code_offset = reader_offset(reader);
    function->first_counter = validator->counter_count;
    stack_begin(&validator->stack, type);
    if (!reader->error)
        check_code(validator);
    function->end_offset = reader_offset(reader);
    function->max_height = validator->stack.max_height;
    function->memory = validator->stack.memory;
    reader->end = section_end;
}

void validate_bodies(struct reader *reader, struct wasm_module *module,
                     const struct code_context *context)
{
    /* Not calloc: a small module then never touches the pages of the two large arrays. */
    struct validator *validator = malloc(sizeof(*validator));
    if (!validator) {
        reader_fail_without_memory(reader);
        return;
    }
    validator->stack = (struct type_stack){
        .reader = *reader,
        .module = module,
        .types = validator->operand_types,
        .local_types = validator->local_types,
        .comparisons_left = FREE_COMPARISONS + (int64_t)COMPARISONS_PER_BYTE * reader_left(reader)};
    validator->module = module;
    validator->context = context;
    validator->counter_count = validator->module_local_count = 0;

    struct reader *own = &validator->stack.reader;
    own->item = "function";
    for (own->index = module->imported[WASM_FUNCTION];
         own->index < module->function_count && !own->error; own->index++)
        check_body(validator, &module->functions[own->index]);
    reader->at = own->at;
    reader->error = own->error;
    module->counter_count = validator->counter_count;
    free(validator->stack.controls.items);
    free(validator->stack.set_locals.items);
    free(validator);
}

static void list_locals(const struct wasm_module *module, uint32_t function, wasm_type mask,
                        wasm_type *types)
{
    if (function < module->imported[WASM_FUNCTION])
        return;
    const struct wasm_signature *signature = &module->types[module->functions[function].type].exact;
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        *types++ = signature->parameters[i] & mask;
    struct reader reader = reader_at(module, module->functions[function].body_offset);
    for (uint32_t runs = read_u32(&reader); runs > 0; runs--) {
        uint32_t count = read_u32(&reader);
        for (wasm_type type = read_value_type(&reader, module); count > 0; count--)
            *types++ = type & mask;
    }
}

void wasm_local_types(const struct wasm_module *module, uint32_t function, tapvm_type *types)
{
    list_locals(module, function, WASM_ERASED_MASK, types);
}

void wasm_exact_local_types(const struct wasm_module *module, uint32_t function, wasm_type *types)
{
    list_locals(module, function, ~0U, types);
}
