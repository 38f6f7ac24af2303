/*
 * Reads opcodes and types, which sections, the validator and the instruction decoder all meet.
 * https://webassembly.github.io/spec/core/binary/types.html
 */
#ifndef VM_MODULE_ENCODING_H
#define VM_MODULE_ENCODING_H

#include "vm/module/reader.h"

#define WASM_FUNCTION_TYPE_CODE 0x60
#define WASM_EMPTY_BLOCK_CODE 0x40

/* After a failure each of these still returns something that is safe to use. */
wasm_type read_value_type(struct reader *reader, const struct wasm_module *module);
wasm_type read_reference_type(struct reader *reader, const struct wasm_module *module);
/* As a reference that may be null. */
wasm_type read_heap_type(struct reader *reader, const struct wasm_module *module);
bool read_mutability(struct reader *reader);

/* The index of a type of that form. NULL after a failure. */
const struct wasm_defined_type *read_type_index(struct reader *reader,
                                                const struct wasm_module *module,
                                                enum wasm_form form, uint32_t *index);

static inline bool read_function_type(struct reader *reader, const struct wasm_module *module,
                                      uint32_t *index)
{
    return read_type_index(reader, module, WASM_FUNCTION_FORM, index);
}

/* Returns it erased. All that it gives lives as long as the module. `exact` may be NULL. */
const tapvm_signature *read_block_type(struct reader *reader, const struct wasm_module *module,
                                       struct wasm_signature *exact);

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
