/* Expands opcodes.def into the tables that opcode.h declares. */
#include "vm/module/opcode.h"

#define IMMEDIATES_TEXT_NONE ""
#define IMMEDIATES_TEXT_BLOCK "blocktype"
#define IMMEDIATES_TEXT_LABEL "label"
#define IMMEDIATES_TEXT_LABELS "count default"
#define IMMEDIATES_TEXT_FUNCTION "function"
#define IMMEDIATES_TEXT_TYPE_TABLE "type table"
#define IMMEDIATES_TEXT_VALUE_TYPE "valuetype"
#define IMMEDIATES_TEXT_HEAP_TYPE "reftype"
#define IMMEDIATES_TEXT_LOCAL "local"
#define IMMEDIATES_TEXT_GLOBAL "global"
#define IMMEDIATES_TEXT_TABLE "table"
#define IMMEDIATES_TEXT_TABLES "table table"
#define IMMEDIATES_TEXT_ELEMENT "element"
#define IMMEDIATES_TEXT_ELEMENT_TABLE "element table"
#define IMMEDIATES_TEXT_ACCESS "align offset"
#define IMMEDIATES_TEXT_MEMORY "memory"
#define IMMEDIATES_TEXT_MEMORIES "memory memory"
#define IMMEDIATES_TEXT_DATA "data"
#define IMMEDIATES_TEXT_DATA_MEMORY "data memory"
#define IMMEDIATES_TEXT_I32 "i32"
#define IMMEDIATES_TEXT_I64 "i64"
#define IMMEDIATES_TEXT_F32 "f32"
#define IMMEDIATES_TEXT_F64 "f64"
#define IMMEDIATES_TEXT_V128 "low high"
#define IMMEDIATES_TEXT_SHUFFLE "lanes lanes"
#define IMMEDIATES_TEXT_LANE_ACCESS "align offset lane"
#define IMMEDIATES_TEXT_LANE_OF_2 "lane"
#define IMMEDIATES_TEXT_LANE_OF_4 "lane"
#define IMMEDIATES_TEXT_LANE_OF_8 "lane"
#define IMMEDIATES_TEXT_LANE_OF_16 "lane"
#define IMMEDIATES_TEXT_TAG "tag"
#define IMMEDIATES_TEXT_CATCHES "blocktype count"
#define IMMEDIATES_TEXT_TYPE "type"
#define IMMEDIATES_TEXT_TYPES "type type"
#define IMMEDIATES_TEXT_TYPE_FIELD "type field"
#define IMMEDIATES_TEXT_TYPE_COUNT "type count"
#define IMMEDIATES_TEXT_TYPE_DATA "type data"
#define IMMEDIATES_TEXT_TYPE_ELEMENT "type element"
#define IMMEDIATES_TEXT_CAST "heaptype"
#define IMMEDIATES_TEXT_LABEL_CAST "label heaptype heaptype"
#define IMMEDIATES_TEXT_ORDERING "ordering"

/* Each word of the type columns, as: separator, text, how many values, is it fixed, its type. */
#define WORD__(pick) pick("", "", 0, true, 0)
#define WORD_I32(pick) pick(" ", "i32", 1, true, TAPVM_I32)
#define WORD_I64(pick) pick(" ", "i64", 1, true, TAPVM_I64)
#define WORD_F32(pick) pick(" ", "f32", 1, true, TAPVM_F32)
#define WORD_F64(pick) pick(" ", "f64", 1, true, TAPVM_F64)
#define WORD_V128(pick) pick(" ", "v128", 1, true, TAPVM_V128)
#define WORD_FUNCREF(pick) pick(" ", "funcref", 1, true, TAPVM_FUNCREF)
#define WORD_ANY(pick) pick(" ", "t", 1, false, 0)
#define WORD_REF(pick) pick(" ", "ref", 1, false, 0)
#define WORD_REF_I32(pick) pick(" ", "ref i32", 2, false, 0)
#define WORD_I64_I64(pick) pick(" ", "i64 i64", 2, false, TAPVM_I64)
#define WORD_MANY(pick) pick(" ", "t*", 0, false, 0)

#define TEXT(separator, text, count, is_fixed, type) text
#define LATER_TEXT(separator, text, count, is_fixed, type) separator text
#define COUNT(separator, text, count, is_fixed, type) count
#define IS_FIXED(separator, text, count, is_fixed, type) is_fixed
#define TYPE(separator, text, count, is_fixed, type) type

enum {
    TAPVM_TRAIT_NONE = 0
};

const tapvm_opcode opcode_rows[OPCODE_COUNT] = {
#define OPCODE(id, text, code, kind, a, b, c, out, bytes, trait)                                   \
    {                                                                                              \
        .name = (text),                                                                            \
        .immediates = IMMEDIATES_TEXT_##kind,                                                      \
        .inputs = WORD_##a(TEXT) WORD_##b(LATER_TEXT) WORD_##c(LATER_TEXT),                        \
        .results = WORD_##out(TEXT),                                                               \
        .number = (code),                                                                          \
        .traits = TAPVM_TRAIT_##trait,                                                             \
    },
#include "vm/module/opcodes.def"
#undef OPCODE
};

const struct opcode_effect opcode_effects[OPCODE_COUNT] = {
#define OPCODE(id, text, code, kind, a, b, c, out, bytes, trait)                                   \
    {                                                                                              \
        .is_fixed = WORD_##a(IS_FIXED) && WORD_##b(IS_FIXED) && WORD_##c(IS_FIXED) &&              \
                    WORD_##out(IS_FIXED),                                                          \
        .input_count = WORD_##a(COUNT) + WORD_##b(COUNT) + WORD_##c(COUNT),                        \
        .result_count = WORD_##out(COUNT),                                                         \
        .inputs = {WORD_##a(TYPE), WORD_##b(TYPE), WORD_##c(TYPE)},                                \
        .result = WORD_##out(TYPE),                                                                \
        .access_bytes = (bytes),                                                                   \
        .immediates = IMMEDIATE_##kind,                                                            \
    },
#include "vm/module/opcodes.def"
#undef OPCODE
};

const uint16_t opcode_pages[OPCODE_PAGE_COUNT][OPCODE_PAGE_CODES] = {
#define OPCODE(id, text, code, ...) [OPCODE_PAGE((code) >> 16)][(code)&0xffff] = OP_##id + 1,
#include "vm/module/opcodes.def"
#undef OPCODE
};

enum opcode opcode_without_relaxing(enum opcode opcode)
{
    switch (opcode) {
    case OP_I8X16_RELAXED_SWIZZLE:
        return OP_I8X16_SWIZZLE;
    case OP_I32X4_RELAXED_TRUNC_F32X4_S:
        return OP_I32X4_TRUNC_SAT_F32X4_S;
    case OP_I32X4_RELAXED_TRUNC_F32X4_U:
        return OP_I32X4_TRUNC_SAT_F32X4_U;
    case OP_I32X4_RELAXED_TRUNC_F64X2_S_ZERO:
        return OP_I32X4_TRUNC_SAT_F64X2_S_ZERO;
    case OP_I32X4_RELAXED_TRUNC_F64X2_U_ZERO:
        return OP_I32X4_TRUNC_SAT_F64X2_U_ZERO;
    case OP_I8X16_RELAXED_LANESELECT ... OP_I64X2_RELAXED_LANESELECT:
        return OP_V128_BITSELECT;
    case OP_F32X4_RELAXED_MIN:
        return OP_F32X4_MIN;
    case OP_F32X4_RELAXED_MAX:
        return OP_F32X4_MAX;
    case OP_F64X2_RELAXED_MIN:
        return OP_F64X2_MIN;
    case OP_F64X2_RELAXED_MAX:
        return OP_F64X2_MAX;
    case OP_I16X8_RELAXED_Q15MULR_S:
        return OP_I16X8_Q15MULR_SAT_S;
    default:
        return opcode;
    }
}
