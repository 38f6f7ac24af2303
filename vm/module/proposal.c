/* Which encodings belong to which proposal, and what a user can do about each. */
#include "vm/module/proposal.h"

static const struct {
    const char *name, *advice;
} proposals[] = {
    [PROPOSAL_GC] = {"GC", "build with a compiler that keeps its heap in linear memory"},
    [PROPOSAL_FUNCTION_REFERENCES] = {"function references",
                                      "rebuild with plain funcref and call_indirect"},
    [PROPOSAL_EXTENDED_CONST] = {"extended const",
                                 "rebuild without it (clang: -mno-extended-const)"},
    [PROPOSAL_CUSTOM_PAGE_SIZES] = {"custom page sizes", "link with the usual pages of 64 KiB"},
};

void reader_fail_proposal(struct reader *reader, const uint8_t *where, enum proposal proposal)
{
    reader_fail(reader, where, TAPVM_ERROR_UNSUPPORTED, "needs the %s proposal, which tapvm lacks; %s",
                proposals[proposal].name, proposals[proposal].advice);
}

void reader_fail_opcode(struct reader *reader, const uint8_t *where, uint8_t prefix, uint32_t code)
{
    if (prefix)
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "illegal opcode 0x%02x 0x%x", prefix,
                    code);
    else
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "illegal opcode 0x%02x", code);
}
