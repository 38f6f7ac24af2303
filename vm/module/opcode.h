/* The instruction set. Everything here expands from the one table in opcodes.def. */
#ifndef VM_MODULE_OPCODE_H
#define VM_MODULE_OPCODE_H

#include <tapvm/code.h>

/* Dense, in the table's order: OP_I32_ADD, OP_BR_IF, OP_SELECT_TYPED … */
enum opcode {
#define OPCODE(id, ...) OP_##id,
#include "vm/module/opcodes.def"
#undef OPCODE
    OPCODE_COUNT
};

/* An operator's fixed stack effect. Those that depend on their context have `is_fixed` false. */
struct opcode_effect {
    bool is_fixed;
    uint8_t input_count;
    uint8_t result_count;
    uint8_t inputs[3]; /* tapvm_type, deepest first */
    uint8_t result;
    uint8_t access_bytes; /* of a load or store, else 0 */
};

/* Both are indexed by enum opcode. */
extern const tapvm_opcode opcode_rows[OPCODE_COUNT];
extern const struct opcode_effect opcode_effects[OPCODE_COUNT];

#endif
