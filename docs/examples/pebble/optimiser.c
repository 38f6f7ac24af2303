/*
 * Fuses common runs of instructions into superinstructions. Only the first one's handler changes,
 * and the others stay behind it. So offsets keep their meaning, a jump may still land inside a run,
 * and a running frame can go on from anywhere once the fusing is undone.
 */
#include "pebble.h"

static const struct fusion {
    uint8_t handler, length, opcodes[3];
} fusions[] = {
    {OP_GET_CONST_ADD, 3, {OP_GET, OP_CONST, OP_ADD}},
    {OP_GET_CONST_SUB, 3, {OP_GET, OP_CONST, OP_SUB}},
    {OP_GET_GET, 2, {OP_GET, OP_GET}},
    {OP_LESS_UNLESS, 2, {OP_LESS, OP_UNLESS}},
};

/* No run has a return in it and all code ends with one, so this never reads past the end. */
static const struct fusion *fusion_at(const struct instruction *start)
{
    for (size_t i = 0; i < sizeof fusions / sizeof *fusions; i++) {
        uint8_t matched = 0;
        while (matched < fusions[i].length && start[matched].opcode == fusions[i].opcodes[matched])
            matched++;
        if (matched == fusions[i].length)
            return &fusions[i];
    }
    return NULL;
}

uint32_t optimise(struct function *function)
{
    uint32_t saved = 0;
    for (uint32_t i = 0; i < function->length; i++) {
        const struct fusion *fusion = fusion_at(&function->code[i]);
        if (!fusion)
            continue;
        function->code[i].handler = fusion->handler;
        saved += fusion->length - 1;
        i += fusion->length - 1;
    }
    return saved;
}

void deoptimise(struct function *function)
{
    for (uint32_t i = 0; i < function->length; i++)
        function->code[i].handler = function->code[i].opcode;
    function->heat = 0;
}
