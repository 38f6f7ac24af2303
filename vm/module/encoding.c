/* The binary encodings of types and opcodes. */
#include "vm/module/encoding.h"

#include "probes/base/array.h"
#include "vm/module/proposal.h"

const uint8_t wasm_type_codes[] = {
    [TAPVM_I32] = 0x7f,  [TAPVM_I64] = 0x7e,     [TAPVM_F32] = 0x7d,       [TAPVM_F64] = 0x7c,
    [TAPVM_V128] = 0x7b, [TAPVM_FUNCREF] = 0x70, [TAPVM_EXTERNREF] = 0x6f,
};

#define ONE_RESULT(type) [type] = {.results = (const tapvm_type[]){type}, .result_count = 1}
static const tapvm_signature one_result[] = {
    ONE_RESULT(TAPVM_I32),       ONE_RESULT(TAPVM_I64),  ONE_RESULT(TAPVM_F32),
    ONE_RESULT(TAPVM_F64),       ONE_RESULT(TAPVM_V128), ONE_RESULT(TAPVM_FUNCREF),
    ONE_RESULT(TAPVM_EXTERNREF),
};
static const tapvm_signature no_result;

/* Types are negative numbers of one byte, which sets them apart from type indices. */
static bool next_is_type_code(const struct reader *reader)
{
    return reader->at == reader->end || (*reader->at & (LEB_MORE | LEB_SIGN)) == LEB_SIGN;
}

tapvm_type read_value_type(struct reader *reader)
{
    const uint8_t *where = reader->at;
    uint8_t code = read_byte(reader);
    for (tapvm_type type = 0; type < COUNT_OF(wasm_type_codes); type++)
        if (wasm_type_codes[type] == code)
            return type;
    reader_fail_type(reader, where, code, "value type");
    return TAPVM_I32;
}

tapvm_type read_reference_type(struct reader *reader)
{
    const uint8_t *where = reader->at;
    uint8_t code = read_byte(reader);
    if (code == wasm_type_codes[TAPVM_EXTERNREF])
        return TAPVM_EXTERNREF;
    if (code != wasm_type_codes[TAPVM_FUNCREF])
        reader_fail_type(reader, where, code, "reference type");
    return TAPVM_FUNCREF;
}

tapvm_type read_heap_type(struct reader *reader)
{
    if (!next_is_type_code(reader))
        reader_fail_proposal(reader, reader->at, PROPOSAL_FUNCTION_REFERENCES);
    return read_reference_type(reader);
}

const tapvm_signature *read_block_type(struct reader *reader, const struct wasm_module *module)
{
    const uint8_t *where = reader->at;
    if (where < reader->end && *where == WASM_EMPTY_BLOCK_CODE) {
        reader->at++;
        return &no_result;
    }
    if (next_is_type_code(reader))
        return &one_result[read_value_type(reader)];
    int64_t index = read_signed(reader, 33);
    if (index < 0)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed block type");
    if (reader->error)
        return &no_result;
    return index < module->type_count ? &module->types[index] : NULL;
}

enum opcode read_rare_opcode(struct reader *reader)
{
    const uint8_t *where = reader->at;
    uint8_t prefix = 0;
    uint32_t code = read_byte(reader);
    if (code >= OPCODE_FIRST_PREFIX && code <= OPCODE_LAST_PREFIX) {
        prefix = (uint8_t)code;
        code = read_u32(reader);
    }
    enum opcode opcode = opcode_find(prefix, code);
    if (opcode == OPCODE_COUNT)
        reader_fail_opcode(reader, where, prefix, code);
    return reader->error ? OP_NOP : opcode;
}
