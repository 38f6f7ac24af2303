/* Decodes the instructions of a validated function. Every reader of code goes through here. */
#ifndef VM_MODULE_INSTRUCTION_H
#define VM_MODULE_INSTRUCTION_H

#include "vm/module/wasm_module.h"

struct wasm_instruction {
    enum opcode opcode;
    uint32_t offset;
    uint32_t next_offset;
    union {
        /* A label, function, local, global, table, segment or lane; two in the binary's order. */
        struct {
            uint32_t index, second_index;
        };
        struct {
            uint32_t align_log2, offset, lane;
        } memory;
        /* Read the `count` labels and then the default one with wasm_next_label. */
        struct {
            uint32_t count, labels_offset;
        } table;
        const tapvm_signature *block; /* of block, loop and if; lives as long as the module */
        uint64_t bits[2];             /* of a constant, zero-extended */
        uint8_t lanes[VECTOR_BYTES];  /* of a shuffle */
        tapvm_type type;              /* of ref.null and the typed select */
    };
};

void wasm_decode(const struct wasm_module *module, uint32_t offset,
                 struct wasm_instruction *instruction);

/* The same for code that may be malformed, which is then a failure in the reader. */
struct reader;
void read_instruction(struct reader *reader, const struct wasm_module *module,
                      struct wasm_instruction *instruction);

/* Of the callee of a `call` or a `call_indirect`. */
static inline const tapvm_signature *wasm_call_signature(const struct wasm_module *module,
                                                         const struct wasm_instruction *call)
{
    return call->opcode == OP_CALL ? wasm_function_signature(module, call->index)
                                   : &module->types[call->index];
}

/* Reads the br_table label at *offset and moves past it. */
uint32_t wasm_next_label(const struct wasm_module *module, uint32_t *offset);

/* As numbers, in the order that the opcode's row names them. Returns how many. */
uint32_t wasm_raw_immediates(const struct wasm_module *module,
                             const struct wasm_instruction *instruction, uint64_t values[static 3]);

/* As the text format writes them ("offset=8 align=2"). Text that is cut to fit ends in "...". */
void wasm_format_immediates(const struct wasm_module *module,
                            const struct wasm_instruction *instruction, char *text, size_t size);

#endif
