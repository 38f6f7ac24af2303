/* The reader's errors, and its reads that are too rare or too long to inline. */
#include "vm/module/reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/base/text.h"

static tapvm_error *placed_error(const struct reader *reader, size_t offset, tapvm_error_kind kind,
                                 const char *message)
{
    if (!reader->section)
        return tapvm_error_new(kind, "offset 0x%zx: %s", offset, message);
    if (!reader->item)
        return tapvm_error_new(kind, "section %s, offset 0x%zx: %s", reader->section, offset,
                               message);
    return tapvm_error_new(kind, "section %s, %s %u, offset 0x%zx: %s", reader->section,
                           reader->item, reader->index, offset, message);
}

void reader_fail(struct reader *reader, const uint8_t *where, tapvm_error_kind kind,
                 const char *format, ...)
{
    reader->at = reader->end;
    if (reader->error)
        return;
    char *message;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0) {
        reader_fail_without_memory(reader);
        return;
    }
    reader->error = placed_error(reader, (size_t)(where - reader->file), kind, message);
    free(message);
}

void reader_fail_at_end(struct reader *reader)
{
    reader_fail(reader, reader->end, TAPVM_ERROR_MALFORMED, "unexpected end");
}

void reader_fail_without_memory(struct reader *reader)
{
    reader->at = reader->end;
    if (!reader->error)
        reader->error = error_out_of_memory();
}

/* The bits of the last byte that lie beyond the number must be zero, or copies of its sign. */
static bool last_byte_fits(uint8_t byte, unsigned used_bits, bool is_signed)
{
    if (!is_signed)
        return byte >> used_bits == 0;
    unsigned rest = byte >> (used_bits - 1);
    return rest == 0 || rest == 0x7fU >> (used_bits - 1);
}

uint64_t read_leb(struct reader *reader, unsigned bits, bool is_signed)
{
    const uint8_t *at = reader->at;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < bits; shift += 7) {
        if (at == reader->end) {
            reader_fail_at_end(reader);
            return 0;
        }
        uint8_t byte = *at++;
        value |= (uint64_t)(byte & ~LEB_MORE) << shift;
        if (byte & LEB_MORE)
            continue;
        if (bits - shift < 7 && !last_byte_fits(byte, bits - shift, is_signed)) {
            reader_fail(reader, reader->at, TAPVM_ERROR_MALFORMED, "integer too large");
            return 0;
        }
        if (is_signed && (byte & LEB_SIGN) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        reader->at = at;
        return value;
    }
    reader_fail(reader, reader->at, TAPVM_ERROR_MALFORMED, "integer representation too long");
    return 0;
}

uint64_t read_fixed(struct reader *reader, uint32_t size)
{
    uint64_t value = 0;
    if (size > reader_left(reader)) {
        reader_fail_at_end(reader);
        return 0;
    }
    memcpy(&value, reader->at, size);
    reader->at += size;
    return value;
}

void read_constant_bits(struct reader *reader, enum immediate_kind kind, uint64_t bits[static 2])
{
    switch (kind) {
    case IMMEDIATE_I32:
        bits[0] = (uint32_t)read_signed(reader, 32);
        break;
    case IMMEDIATE_I64:
        bits[0] = (uint64_t)read_signed(reader, 64);
        break;
    case IMMEDIATE_F32:
        bits[0] = read_fixed(reader, sizeof(float));
        break;
    case IMMEDIATE_F64:
        bits[0] = read_fixed(reader, sizeof(double));
        break;
    default:
        bits[0] = read_fixed(reader, sizeof(uint64_t));
        bits[1] = read_fixed(reader, sizeof(uint64_t));
    }
}

struct wasm_bytes read_sized(struct reader *reader)
{
    const uint8_t *where = reader->at;
    uint32_t size = read_u32(reader);
    if (size > reader_left(reader)) {
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED,
                    "length out of bounds: %u bytes are declared and %u remain", size,
                    reader_left(reader));
        size = 0;
    }
    struct wasm_bytes bytes = {reader->at, size};
    reader->at += size;
    return bytes;
}

struct wasm_bytes read_name(struct reader *reader)
{
    struct wasm_bytes name = read_sized(reader);
    if (!text_is_utf8(name.data, name.size))
        reader_fail(reader, name.data, TAPVM_ERROR_MALFORMED, "malformed UTF-8 encoding in a name");
    return name;
}
