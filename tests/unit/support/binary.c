/* Appends numbers, opcodes and sections to a growing buffer. */
#include "tests/unit/support/binary.h"

#include <stdlib.h>
#include <string.h>

#include "vm/module/encoding.h"

void put_bytes(binary *out, const void *bytes, size_t size)
{
    if (!size)
        return;
    if (!ARRAY_RESERVE(out, out->count + size))
        abort();
    memcpy(out->items + out->count, bytes, size);
    out->count += size;
}

void put_byte(binary *out, uint8_t byte)
{
    put_bytes(out, &byte, 1);
}

void put_unsigned(binary *out, uint64_t value)
{
    for (; value >= LEB_MORE; value >>= 7)
        put_byte(out, (uint8_t)value | LEB_MORE);
    put_byte(out, (uint8_t)value);
}

void put_signed(binary *out, int64_t value)
{
    for (; value < -LEB_SIGN || value >= LEB_SIGN; value >>= 7)
        put_byte(out, (uint8_t)value | LEB_MORE);
    put_byte(out, (uint8_t)value & ~LEB_MORE);
}

void put_name(binary *out, const char *name)
{
    put_unsigned(out, strlen(name));
    put_bytes(out, name, strlen(name));
}

void put_heap_type(binary *out, wasm_type type)
{
    if (type & WASM_DEFINED)
        put_signed(out, wasm_index_of(type));
    else
        put_byte(out, wasm_type_code(type & ~WASM_NON_NULL));
}

void put_type(binary *out, wasm_type type)
{
    enum {
        NULLABLE_CODE = 0x63,
        NON_NULL_CODE
    };
    if (type & (WASM_DEFINED | WASM_NON_NULL))
        put_byte(out, type & WASM_NON_NULL ? NON_NULL_CODE : NULLABLE_CODE);
    put_heap_type(out, type);
}

void put_opcode(binary *out, enum opcode opcode)
{
    uint32_t number = opcode_rows[opcode].number;
    if (number >> 16) {
        put_byte(out, (uint8_t)(number >> 16));
        put_unsigned(out, number & 0xffff);
    } else {
        put_byte(out, (uint8_t)number);
    }
}

void put_indexed(binary *out, enum opcode opcode, uint32_t index)
{
    put_opcode(out, opcode);
    put_unsigned(out, index);
}

void put_i32(binary *out, int32_t value)
{
    put_opcode(out, OP_I32_CONST);
    put_signed(out, value);
}

void put_preamble(binary *out)
{
    PUT_LITERAL(out, "\0asm\1\0\0\0");
}

void put_sized(binary *out, binary *contents)
{
    put_unsigned(out, contents->count);
    put_bytes(out, contents->items, contents->count);
    free(contents->items);
    *contents = (binary){0};
}

void put_section(binary *out, enum section_id id, binary *contents)
{
    put_byte(out, id);
    put_sized(out, contents);
}
