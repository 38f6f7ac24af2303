/*
 * Follows each use of SP to the instruction that takes it from the operand stack. Go's compiler
 * adds the offset first, and its assembler puts it in the store.
 */
#include "vm/flow/go_result.h"

#include "probes/base/array.h"
#include "vm/module/instruction.h"

#define SP_LOCAL 1

/* Moves past the instructions that add a constant to an address, and gives it. Otherwise 0. */
static uint64_t take_addend(const struct wasm_module *module, uint32_t *offset)
{
    static const enum opcode ADDING[] = {OP_I64_EXTEND_I32_U, OP_I64_CONST, OP_I64_ADD,
                                         OP_I32_WRAP_I64};
    struct wasm_instruction seen = {.next_offset = *offset};
    uint64_t addend = 0;
    for (size_t i = 0; i < COUNT_OF(ADDING); i++) {
        wasm_decode(module, seen.next_offset, &seen);
        if (seen.opcode != ADDING[i])
            return 0;
        if (seen.opcode == OP_I64_CONST)
            addend = seen.bits[0];
    }
    *offset = seen.next_offset;
    return addend;
}

/* Updates the number of operands above the address. False if it may have been taken. */
static bool leaves_address(const struct wasm_module *module,
                           const struct wasm_instruction *instruction, uint32_t *above)
{
    const struct opcode_effect *effect = &opcode_effects[instruction->opcode];
    uint32_t inputs = effect->input_count, results = effect->result_count;
    if (instruction->opcode == OP_CALL) {
        inputs = wasm_call_signature(module, instruction)->parameter_count;
        results = wasm_call_signature(module, instruction)->result_count;
    } else if (opcode_is_control(instruction->opcode) || opcode_is_call(instruction->opcode)) {
        return false;
    }
    if (inputs > *above)
        return false;
    *above += results - inputs;
    return true;
}

struct go_store go_store_to_frame(const struct wasm_module *module, uint32_t function,
                                  uint64_t offset)
{
    const struct wasm_function *body = &module->functions[function];
    struct go_store found = {0};
    bool is_following = false;
    uint64_t addend = 0;
    uint32_t above = 0;
    for (uint32_t at = body->code_offset; at < body->end_offset;) {
        struct wasm_instruction seen;
        wasm_decode(module, at, &seen);
        at = seen.next_offset;
        const struct opcode_effect *effect = &opcode_effects[seen.opcode];
        if (!is_following) {
            is_following = seen.opcode == OP_LOCAL_GET && seen.index == SP_LOCAL;
            addend = is_following ? take_addend(module, &at) : 0;
            above = 0;
            continue;
        }
        if (above == 1 && effect->access_bytes && !effect->result_count &&
            addend + seen.memory.offset == offset &&
            (!found.bytes || effect->access_bytes < found.bytes))
            found = (struct go_store){effect->access_bytes,
                                      seen.opcode == OP_F32_STORE || seen.opcode == OP_F64_STORE};
        is_following = leaves_address(module, &seen, &above);
    }
    return found;
}
