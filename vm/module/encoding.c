/* The binary encodings of types and opcodes. */
#include "vm/module/encoding.h"

#define NULLABLE_REFERENCE_CODE 0x63
#define REFERENCE_CODE 0x64

#define ONE_RESULT(type) [type] = {.results = (const tapvm_type[]){type}, .result_count = 1}
static const tapvm_signature one_result[] = {
    ONE_RESULT(TAPVM_I32),       ONE_RESULT(TAPVM_I64),    ONE_RESULT(TAPVM_F32),
    ONE_RESULT(TAPVM_F64),       ONE_RESULT(TAPVM_V128),   ONE_RESULT(TAPVM_FUNCREF),
    ONE_RESULT(TAPVM_EXTERNREF), ONE_RESULT(TAPVM_ANYREF), ONE_RESULT(TAPVM_EXNREF),
};
static const tapvm_signature no_result;

/* Every type without an index, at its own value, for lists of one type to point to. */
#define FOUR_FROM(n) (n), (n) + 1, (n) + 2, (n) + 3
#define SIXTEEN_FROM(n) FOUR_FROM(n), FOUR_FROM((n) + 4), FOUR_FROM((n) + 8), FOUR_FROM((n) + 12)
#define WITH_HEAP(heap) SIXTEEN_FROM(heap), SIXTEEN_FROM((heap) | WASM_NON_NULL)
static const wasm_type abstract_types[] = {
    WITH_HEAP(WASM_HEAP_TOP),    WITH_HEAP(WASM_HEAP_EQ),    WITH_HEAP(WASM_HEAP_I31),
    WITH_HEAP(WASM_HEAP_STRUCT), WITH_HEAP(WASM_HEAP_ARRAY), WITH_HEAP(WASM_HEAP_BOTTOM),
};

/* Types are negative numbers of one byte, which sets them apart from type indices. */
static bool next_is_type_code(const struct reader *reader)
{
    return reader->at == reader->end || (*reader->at & (LEB_MORE | LEB_SIGN)) == LEB_SIGN;
}

/* An index that is written as a signed number. NULL after a failure. */
static const struct wasm_defined_type *
read_signed_index(struct reader *reader, const struct wasm_module *module, const char *what)
{
    const uint8_t *where = reader->at;
    int64_t index = read_signed(reader, 33);
    if (index < 0)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed %s", what);
    else if (index >= module->type_count)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "unknown type %u", (uint32_t)index);
    return reader->error ? NULL : &module->types[index];
}

static wasm_type read_type_code(struct reader *reader, bool is_reference, const char *what)
{
    const uint8_t *where = reader->at;
    uint8_t code = read_byte(reader);
    wasm_type type;
    if (wasm_type_of_code(code, &type) && (!is_reference || type_is_reference(type)))
        return type;
    reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed %s 0x%02x", what, code);
    return TAPVM_FUNCREF;
}

wasm_type read_heap_type(struct reader *reader, const struct wasm_module *module)
{
    if (next_is_type_code(reader))
        return read_type_code(reader, true, "heap type");
    const struct wasm_defined_type *defined = read_signed_index(reader, module, "heap type");
    return defined ? defined->references[0] : TAPVM_FUNCREF;
}

static wasm_type read_type(struct reader *reader, const struct wasm_module *module,
                           bool is_reference)
{
    uint8_t code = reader_left(reader) ? *reader->at : 0;
    if (code != REFERENCE_CODE && code != NULLABLE_REFERENCE_CODE)
        return read_type_code(reader, is_reference, is_reference ? "reference type" : "value type");
    reader->at++;
    return read_heap_type(reader, module) | (code == REFERENCE_CODE ? WASM_NON_NULL : 0);
}

wasm_type read_value_type(struct reader *reader, const struct wasm_module *module)
{
    return read_type(reader, module, false);
}

wasm_type read_reference_type(struct reader *reader, const struct wasm_module *module)
{
    return read_type(reader, module, true);
}

bool read_mutability(struct reader *reader)
{
    uint8_t mutability = read_byte(reader);
    if (mutability > 1)
        reader_fail(reader, reader->at - 1, TAPVM_ERROR_MALFORMED, "malformed mutability");
    return mutability;
}

static const struct wasm_defined_type *expect_form(struct reader *reader, const uint8_t *where,
                                                   const struct wasm_defined_type *type,
                                                   enum wasm_form form)
{
    static const char *const names[] = {[WASM_FUNCTION_FORM] = "a function",
                                        [WASM_STRUCT_FORM] = "a struct",
                                        [WASM_ARRAY_FORM] = "an array"};
    if (!type || type->form == form)
        return type;
    reader_fail(reader, where, TAPVM_ERROR_INVALID, "type mismatch: type %u is not %s type",
                wasm_index_of(type->references[0]), names[form]);
    return NULL;
}

const struct wasm_defined_type *read_type_index(struct reader *reader,
                                                const struct wasm_module *module,
                                                enum wasm_form form, uint32_t *index)
{
    const uint8_t *where = reader->at;
    if (!read_index(reader, module->type_count, "type", index))
        return NULL;
    return expect_form(reader, where, &module->types[*index], form);
}

const tapvm_signature *read_block_type(struct reader *reader, const struct wasm_module *module,
                                       struct wasm_signature *exact)
{
    const uint8_t *where = reader->at;
    const tapvm_signature *erased = &no_result;
    struct wasm_signature found = {0};
    if (where < reader->end && *where == WASM_EMPTY_BLOCK_CODE) {
        reader->at++;
    } else if (next_is_type_code(reader)) {
        wasm_type type = read_value_type(reader, module);
        erased = &one_result[wasm_erase(type)];
        found.result_count = 1;
        found.results =
            type & WASM_DEFINED
                ? &module->types[wasm_index_of(type)].references[!!(type & WASM_NON_NULL)]
                : &abstract_types[type];
    } else {
        const struct wasm_defined_type *type = read_signed_index(reader, module, "block type");
        if (expect_form(reader, where, type, WASM_FUNCTION_FORM)) {
            erased = &type->signature;
            found = type->exact;
        }
    }
    if (exact)
        *exact = found;
    return erased;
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
    if (opcode == OPCODE_COUNT && prefix)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "illegal opcode 0x%02x 0x%x", prefix,
                    code);
    else if (opcode == OPCODE_COUNT)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "illegal opcode 0x%02x", code);
    return reader->error ? OP_NOP : opcode;
}
