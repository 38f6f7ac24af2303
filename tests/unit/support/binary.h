/* Writes WebAssembly's binary format, for modules that are generated, huge or broken on purpose. */
#ifndef TESTS_UNIT_SUPPORT_BINARY_H
#define TESTS_UNIT_SUPPORT_BINARY_H

#include "probes/base/array.h"
#include "vm/module/section.h"

/* A zeroed one is empty; its owner frees `items`. Running out of memory aborts. */
typedef ARRAY(uint8_t) binary;

void put_bytes(binary *out, const void *bytes, size_t size);
/* The bytes of a string literal, without its final NUL. */
#define PUT_LITERAL(out, literal) put_bytes((out), (literal), sizeof(literal) - 1)
void put_byte(binary *out, uint8_t byte);
void put_unsigned(binary *out, uint64_t value);
void put_signed(binary *out, int64_t value);
void put_name(binary *out, const char *name);
void put_type(binary *out, wasm_type type);
void put_heap_type(binary *out, wasm_type type);
void put_opcode(binary *out, enum opcode opcode);
/* An instruction whose immediate is one index. */
void put_indexed(binary *out, enum opcode opcode, uint32_t index);
void put_i32(binary *out, int32_t value);
void put_preamble(binary *out);

/* Both write the size of `contents` before it, and then free it and leave it empty. */
void put_sized(binary *out, binary *contents);
void put_section(binary *out, enum section_id id, binary *contents);

#endif
