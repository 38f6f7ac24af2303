/* Recognises the WebAssembly proposals that tapvm lacks, so that errors can name them. */
#ifndef VM_MODULE_PROPOSAL_H
#define VM_MODULE_PROPOSAL_H

#include "vm/module/reader.h"

enum proposal {
    PROPOSAL_NONE,
    PROPOSAL_RELAXED_SIMD,
    PROPOSAL_THREADS,
    PROPOSAL_EXCEPTIONS,
    PROPOSAL_GC,
    PROPOSAL_FUNCTION_REFERENCES,
    PROPOSAL_MEMORY64,
    PROPOSAL_MULTI_MEMORY,
    PROPOSAL_TAIL_CALLS,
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

/* Each fails for an encoding that tapvm does not know: with its proposal, or else as malformed. */
void reader_fail_opcode(struct reader *reader, const uint8_t *where, uint8_t prefix, uint32_t code);
void reader_fail_type(struct reader *reader, const uint8_t *where, uint8_t code,
                      const char *expected);

#endif
