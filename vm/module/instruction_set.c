/* The instruction set as the public descriptor shows it. */
#include <tapvm/descriptor.h>

#include "probes/base/error.h"
#include "vm/module/opcode.h"

#define COLUMNS "%-10s %-35s %-23s "

const tapvm_opcode *tapvm_instruction_set(size_t *count)
{
    *count = OPCODE_COUNT;
    return opcode_rows;
}

tapvm_error *tapvm_instruction_set_dump(FILE *stream)
{
    fprintf(stream, COLUMNS "%s\n", "OPCODE", "NAME", "IMMEDIATES", "STACK EFFECT");
    for (const tapvm_opcode *row = opcode_rows; row < opcode_rows + OPCODE_COUNT; row++) {
        char number[sizeof("0xffffffff")];
        snprintf(number, sizeof(number), "0x%02x", row->number);
        fprintf(stream, COLUMNS "[%s] -> [%s]\n", number, row->name,
                row->immediates[0] ? row->immediates : "-", row->inputs, row->results);
    }
    if (fflush(stream) != 0 || ferror(stream))
        return error_from_errno("cannot write the instruction set");
    return NULL;
}
