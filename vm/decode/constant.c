/* https://webassembly.github.io/spec/core/valid/instructions.html#constant-expressions */
#include "vm/decode/constant.h"

#include "vm/decode/validate_object.h"
#include "vm/module/encoding.h"

static void check_global(struct type_stack *stack, uint32_t global_count, uint64_t *bits)
{
    uint32_t index;
    if (!read_index(&stack->reader, global_count, "global", &index))
        return;
    if (stack->module->globals[index].is_mutable)
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_INVALID,
                    "constant expression required: global %u is mutable", index);
    *bits = index;
    stack_push(stack, stack->module->globals[index].exact);
}

static void check_function(struct constant_reader *constants, uint64_t *bits)
{
    struct type_stack *stack = &constants->stack;
    uint32_t index;
    if (!read_index(&stack->reader, stack->module->function_count, "function", &index))
        return;
    constants->is_referenced[index] = true;
    *bits = index;
    stack_push(stack, wasm_function_reference(stack->module, index));
}

/* Returns the instruction as a constant of its own, if it can be one. */
static struct wasm_constant check_instruction(struct constant_reader *constants,
                                              uint32_t global_count, enum opcode opcode)
{
    struct type_stack *stack = &constants->stack;
    const struct opcode_effect *effect = &opcode_effects[opcode];
    struct wasm_constant constant = {.opcode = opcode};
    switch (opcode) {
    case OP_I32_CONST ... OP_F64_CONST:
    case OP_V128_CONST:
        read_constant_bits(&stack->reader, effect->immediates, constant.bits);
        stack_push(stack, effect->result);
        return constant;
    case OP_REF_NULL:
        stack_push(stack, read_heap_type(&stack->reader, stack->module));
        return constant;
    case OP_REF_FUNC:
        check_function(constants, constant.bits);
        return constant;
    case OP_GLOBAL_GET:
        check_global(stack, global_count, constant.bits);
        return constant;
    case OP_I32_ADD ... OP_I32_MUL:
    case OP_I64_ADD ... OP_I64_MUL:
        stack_pop(stack, effect->result);
        stack_pop(stack, effect->result);
        stack_push(stack, effect->result);
        break;
    case OP_STRUCT_NEW ... OP_STRUCT_NEW_DEFAULT:
    case OP_ARRAY_NEW ... OP_ARRAY_NEW_FIXED:
    case OP_ANY_CONVERT_EXTERN ... OP_REF_I31:
        check_object_instruction(stack, &(struct code_context){0}, opcode);
        break;
    default:
        reader_fail(&stack->reader, stack->instruction, TAPVM_ERROR_INVALID,
                    "constant expression required, found %s", opcode_rows[opcode].name);
    }
    return (struct wasm_constant){.opcode = WASM_EXPRESSION};
}

/* Go's modules have up to 100,000 data segments, each at such an offset. */
static bool read_lone_i32(struct reader *reader, uint64_t *bits)
{
    const uint8_t *start = reader->at;
    if (read_opcode(reader) == OP_I32_CONST) {
        *bits = (uint32_t)read_signed(reader, 32);
        if (read_opcode(reader) == OP_END)
            return true;
    }
    if (!reader->error)
        reader->at = start;
    return false;
}

struct wasm_constant read_constant_expression(struct constant_reader *constants,
                                              struct reader *reader,
                                              const struct wasm_module *module,
                                              uint32_t global_count, wasm_type expected)
{
    struct type_stack *stack = &constants->stack;
    uint64_t bits;
    if (expected == TAPVM_I32 && read_lone_i32(reader, &bits))
        return (struct wasm_constant){OP_I32_CONST, {bits}};
    struct wasm_constant constant = {.opcode = OP_REF_NULL};
    if (!stack->types)
        stack->types = malloc(WASM_MAX_HEIGHT * sizeof(*stack->types));
    if (!stack->types)
        reader_fail_without_memory(reader);
    if (reader->error)
        return constant;
    stack->reader = *reader;
    stack->module = module;
    stack->comparisons_left = INT64_MAX; /* here each value takes an instruction to push */
    stack->instruction = reader->at;
    stack_begin(stack, &(struct wasm_signature){0});
    /* A valid expression that ends with a plain constant has nothing before that. */
    while (!stack->reader.error) {
        stack->instruction = stack->reader.at;
        enum opcode opcode = read_opcode(&stack->reader);
        if (opcode == OP_END)
            break;
        constant = check_instruction(constants, global_count, opcode);
    }
    if (stack->height != 1)
        reader_fail(&stack->reader, reader->at, TAPVM_ERROR_INVALID,
                    "type mismatch: expected one constant, found %u", stack->height);
    else if (!wasm_matches(module, stack->types[0], expected))
        reader_fail(&stack->reader, reader->at, TAPVM_ERROR_INVALID,
                    "type mismatch: expected %s, found %s", wasm_type_text(expected).text,
                    wasm_type_text(stack->types[0]).text);
    if (constant.opcode == WASM_EXPRESSION) {
        constant.bits[0] = reader_offset(reader);
        constant.bits[1] = stack->max_height;
    }
    *reader = stack->reader;
    return constant;
}

void constant_reader_free(struct constant_reader *constants)
{
    free(constants->is_referenced);
    free(constants->stack.types);
    free(constants->stack.controls.items);
}
