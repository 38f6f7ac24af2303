/* Recognises the WebAssembly proposals that tapvm lacks, so that errors can name them. */
#ifndef VM_MODULE_PROPOSAL_H
#define VM_MODULE_PROPOSAL_H

#include "vm/module/reader.h"

enum proposal {
    PROPOSAL_NONE,
    PROPOSAL_GC,
    PROPOSAL_FUNCTION_REFERENCES,
    PROPOSAL_EXTENDED_CONST,
    PROPOSAL_CUSTOM_PAGE_SIZES,
};

/*
 * Fails with the proposal's name, and how to build without it. An earlier error stands, so read a construct whole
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

    default:
        return PROPOSAL_NONE;
    }
}

void reader_fail_opcode(struct reader *reader, const uint8_t *where, uint8_t prefix, uint32_t code);

#endif
