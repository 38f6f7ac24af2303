/*
 * A cursor over the binary format's bytes. Its first failure sticks: it keeps that error and jumps
 * to its end, so that later reads give zero and callers check once an item, not once a read.
 * https://webassembly.github.io/spec/core/binary/values.html
 */
#ifndef VM_MODULE_READER_H
#define VM_MODULE_READER_H

#include "vm/module/wasm_module.h"

#define LEB_MORE 0x80
#define LEB_SIGN 0x40

struct reader {
    const uint8_t *at, *end;
    const uint8_t *file; /* where offsets count from */
    tapvm_error *error;  /* the reader's owner takes or frees it */
    /* The place that errors name. Either string may be NULL. */
    const char *section, *item;
    uint32_t index;
};

static inline struct reader reader_at(const struct wasm_module *module, uint32_t offset)
{
    const uint8_t *file = module->bytes.data;
    return (struct reader){.at = file + offset, .end = file + module->bytes.size, .file = file};
}

static inline uint32_t reader_offset(const struct reader *reader)
{
    return (uint32_t)(reader->at - reader->file);
}

static inline uint32_t reader_left(const struct reader *reader)
{
    return (uint32_t)(reader->end - reader->at);
}

/* Records "section S, ITEM N, offset 0xO: MESSAGE" for the byte at `where`. */
void reader_fail(struct reader *reader, const uint8_t *where, tapvm_error_kind kind,
                 const char *format, ...) __attribute__((format(printf, 4, 5), cold));
void reader_fail_at_end(struct reader *reader) __attribute__((cold));
void reader_fail_without_memory(struct reader *reader) __attribute__((cold));

static inline uint8_t read_byte(struct reader *reader)
{
    if (reader->at < reader->end)
        return *reader->at++;
    reader_fail_at_end(reader);
    return 0;
}

/* A signed number comes back sign-extended. */
uint64_t read_leb(struct reader *reader, unsigned bits, bool is_signed);

static inline uint32_t read_u32(struct reader *reader)
{
    if (reader->at < reader->end && *reader->at < LEB_MORE)
        return *reader->at++;
    return (uint32_t)read_leb(reader, 32, false);
}

static inline uint64_t read_u64(struct reader *reader)
{
    if (reader->at < reader->end && *reader->at < LEB_MORE)
        return *reader->at++;
    return read_leb(reader, 64, false);
}

static inline int64_t read_signed(struct reader *reader, unsigned bits)
{
    if (reader->at < reader->end && *reader->at < LEB_MORE)
        return (*reader->at++ ^ LEB_SIGN) - LEB_SIGN;
    return (int64_t)read_leb(reader, bits, true);
}

/* `size` bytes, at most 8, as a little-endian number. */
uint64_t read_fixed(struct reader *reader, uint32_t size);

/* The constant that follows a const instruction, zero-extended. A scalar leaves bits[1] alone. */
void read_constant_bits(struct reader *reader, enum immediate_kind kind, uint64_t bits[static 2]);

/* A size, and then that many bytes. */
struct wasm_bytes read_sized(struct reader *reader);
/* The same, which must be UTF-8. */
struct wasm_bytes read_name(struct reader *reader);

/* An index below `count`, or a failure that says "unknown WHAT N". */
static inline bool read_index(struct reader *reader, uint32_t count, const char *what,
                              uint32_t *index)
{
    const uint8_t *where = reader->at;
    *index = read_u32(reader);
    if (*index >= count)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "unknown %s %u", what, *index);
    return !reader->error;
}

#endif
