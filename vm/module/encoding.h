/*
 * Reads opcodes and types, which sections, the validator and the instruction decoder all meet.
 * https://webassembly.github.io/spec/core/binary/types.html
 */
#ifndef VM_MODULE_ENCODING_H
#define VM_MODULE_ENCODING_H

#include "vm/module/reader.h"

#define WASM_FUNCTION_TYPE_CODE 0x60
#define WASM_EMPTY_BLOCK_CODE 0x40

/* The byte that stands for each tapvm_type. */
extern const uint8_t wasm_type_codes[TAPVM_EXTERNREF + 1];

static inline bool type_is_reference(tapvm_type type)
{
    return type == TAPVM_FUNCREF || type == TAPVM_EXTERNREF;
}

/* After a failure each of these still returns something that is safe to use. */
tapvm_type read_value_type(struct reader *reader);
tapvm_type read_reference_type(struct reader *reader);
tapvm_type read_heap_type(struct reader *reader);
/* Except that this gives NULL, and no failure, for a type that the module does not have. */
const tapvm_signature *read_block_type(struct reader *reader, const struct wasm_module *module);

enum opcode read_rare_opcode(struct reader *reader);

/* OP_NOP after a failure. */
static inline enum opcode read_opcode(struct reader *reader)
{
    enum opcode opcode = reader->at < reader->end ? opcode_find(0, *reader->at) : OPCODE_COUNT;
    if (__builtin_expect(opcode == OPCODE_COUNT, false))
        return read_rare_opcode(reader);
    reader->at++;
    return opcode;
}

#endif
