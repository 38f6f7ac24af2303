/* Recognises the WebAssembly proposals that tapvm lacks, so that errors can name them. */
#ifndef VM_MODULE_PROPOSAL_H
#define VM_MODULE_PROPOSAL_H

#include "vm/module/reader.h"

enum proposal {
    PROPOSAL_NONE,
    PROPOSAL_RELAXED_SIMD,
    PROPOSAL_GC,
    PROPOSAL_FUNCTION_REFERENCES,
    PROPOSAL_MEMORY64,
    PROPOSAL_MULTI_MEMORY,
    PROPOSAL_EXTENDED_CONST,
    PROPOSAL_WIDE_ARITHMETIC,
    PROPOSAL_CUSTOM_PAGE_SIZES,
};

/*
 * Fails with the proposal's name, and how to build without it. The kind is TAPVM_ERROR_UNSUPPORTED,
 * but TAPVM_ERROR_INVALID for a second memory. An earlier error stands, so read a construct whole
 * first: one that is wrong under its proposal too is then reported as what it is.
 */
void reader_fail_proposal(struct reader *reader, const uint8_t *where, enum proposal proposal);

/* The proposal of an instruction that has its row, but that no tier runs yet. */
static inline enum proposal opcode_missing_proposal(enum opcode opcode)
{
    switch (opcode) {
    case OP_RETURN_CALL_REF:
    case OP_CALL_REF:
    case OP_REF_AS_NON_NULL ... OP_BR_ON_NON_NULL:
        return PROPOSAL_FUNCTION_REFERENCES;

    case OP_REF_EQ:
    case OP_STRUCT_NEW ... OP_I31_GET_U:
        return PROPOSAL_GC;

    case OP_I64_ADD128 ... OP_I64_MUL_WIDE_U:
        return PROPOSAL_WIDE_ARITHMETIC;

    case OP_I8X16_RELAXED_SWIZZLE ... OP_I32X4_RELAXED_DOT_I8X16_I7X16_ADD_S:
        return PROPOSAL_RELAXED_SIMD;

    default:
        return PROPOSAL_NONE;
    }
}

void reader_fail_opcode(struct reader *reader, const uint8_t *where, uint8_t prefix, uint32_t code);

#endif
