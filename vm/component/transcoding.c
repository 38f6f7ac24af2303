/*
 * A guest can observe each call of its `realloc`, so their sizes and order are the specification's.
 * That function may also change the source, so no bound here rests on the earlier check.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#storing
 */
#include "vm/component/transcoding.h"

#include "probes/base/text.h"
#include "vm/component/guest_access.h"

#define UTF16_TAG (1U << 31)
#define REPLACEMENT_CHARACTER 0xfffd

/* wit_value.source. `size` is then in code units. */
enum string_source {
    FROM_HOST,
    FROM_UTF8,
    FROM_LATIN1,
    FROM_UTF16,
    FROM_TAGGED_UTF16, /* which might have fitted Latin-1 */
};

static size_t unit_bytes(struct wit_value string)
{
    return string.source >= FROM_UTF16 ? 2 : 1;
}

static uint32_t unit_at(struct wit_value string, uint32_t index)
{
    uint16_t unit;
    memcpy(&unit, string.text + 2 * (size_t)index, sizeof unit);
    return unit;
}

/* Moves *index past one character. An unpaired surrogate comes back as it is. */
static uint32_t next_character(struct wit_value string, uint32_t *index)
{
    const uint8_t *bytes = string.data;
    if (string.source == FROM_LATIN1)
        return bytes[(*index)++];
    if (string.source < FROM_LATIN1) {
        uint32_t character;
        size_t size = text_decode(bytes + *index, string.size - *index, &character);
        *index += size ? (uint32_t)size : 1;
        return size ? character : REPLACEMENT_CHARACTER;
    }
    uint32_t high = unit_at(string, (*index)++);
    if (high >> 10 != 0xd800 >> 10 || *index == string.size ||
        unit_at(string, *index) >> 10 != 0xdc00 >> 10)
        return high;
    return 0x10000 + ((high & 0x3ff) << 10) + (unit_at(string, (*index)++) & 0x3ff);
}

size_t utf8_encode(uint32_t character, uint8_t *to)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = size; i-- > 1; character >>= 6)
        to[i] = 0x80 | (character & 0x3f);
    to[0] = (uint8_t)(leads[size] | character);
    return size;
}

static size_t utf16_encode(uint32_t character, uint8_t *to)
{
    uint16_t units[] = {(uint16_t)character, 0xdc00 | (character & 0x3ff)};
    if (character >= 0x10000)
        units[0] = (uint16_t)(0xd800 | (character - 0x10000) >> 10);
    size_t size = character >= 0x10000 ? 4 : 2;
    memcpy(to, units, size);
    return size;
}

/* Appends the characters from `index` on to the `size` bytes at `to`, and returns the new size. */
static uint32_t encode_rest(struct wit_value string, uint32_t index,
                            size_t (*encode)(uint32_t, uint8_t *), uint8_t *to, size_t size)
{
    while (index < string.size)
        size += encode(next_character(string, &index), to + size);
    return (uint32_t)size;
}

static uint32_t most_utf8_bytes(struct wit_value string)
{
    return string.size * (string.source == FROM_LATIN1 ? 2 : 3);
}

static tapvm_error *check_characters(struct wit_value string)
{
    if (string.source < FROM_LATIN1)
        return text_is_utf8(string.data, string.size) ? NULL
                                                      : guest_trap("a string is not valid UTF-8");
    for (uint32_t i = 0; string.source >= FROM_UTF16 && i < string.size;)
        if (!is_scalar_value(next_character(string, &i)))
            return guest_trap("a string is not valid UTF-16");
    return NULL;
}

tapvm_error *string_view(const struct call_side *side, uint32_t address, uint32_t length,
                         struct scratch *scratch, struct wit_value *string)
{
    enum string_encoding encoding = side->options->encoding;
    if (encoding == STRING_LATIN1_UTF16)
        *string =
            (struct wit_value){.size = length & ~UTF16_TAG,
                               .source = length & UTF16_TAG ? FROM_TAGGED_UTF16 : FROM_LATIN1};
    else
        *string = (struct wit_value){.size = length,
                                     .source = encoding == STRING_UTF8 ? FROM_UTF8 : FROM_UTF16};
    uint64_t size = string->size * unit_bytes(*string);
    uint8_t *bytes = NULL;
    tapvm_error *error = guest_sequence(side, "a string", address, size,
                                        encoding == STRING_UTF8 ? 1 : 2, scratch, &bytes);
    string->data = bytes;
    return error ? error : check_characters(*string);
}

tapvm_error *string_copy(struct scratch *scratch, struct wit_value *string)
{
    bool is_utf8 = string->source == FROM_UTF8;
    uint32_t size = is_utf8 ? string->size : most_utf8_bytes(*string);
    uint8_t *copy = scratch_take(scratch, size + 1);
    if (!copy)
        return too_much_to_lift();
    if (is_utf8)
        memcpy(copy, string->data, size);
    else
        size = encode_rest(*string, 0, utf8_encode, copy, 0);
    copy[size] = '\0';
    *string = WIT_DATA(copy, size);
    return NULL;
}

/* Lowering. Each of these leaves the string in `block`, which is then exactly as long. */

static tapvm_error *shrink(const struct call_side *side, struct guest_block *block,
                           uint32_t alignment, uint32_t size)
{
    return size < block->size ? guest_reallocate(side, block, alignment, size) : NULL;
}

static tapvm_error *store_same(const struct call_side *side, struct wit_value string,
                               uint32_t alignment, struct guest_block *block)
{
    size_t size = string.size * unit_bytes(string);
    tapvm_error *error = guest_reallocate(side, block, alignment, (uint32_t)size);
    if (!error && size)
        memmove(block->bytes, string.data, size);
    return error;
}

/* Stores a byte for each character, up to the first that is not below `limit`. Returns how many. */
static uint32_t store_narrow(struct wit_value string, uint32_t limit, uint8_t *to, uint32_t *index)
{
    uint32_t size = 0;
    for (uint32_t ahead = 0; *index < string.size; *index = ahead) {
        uint32_t character = next_character(string, &ahead);
        if (character >= limit)
            break;
        to[size++] = (uint8_t)character;
    }
    return size;
}

static tapvm_error *store_utf8(const struct call_side *side, struct wit_value string,
                               struct guest_block *block)
{
    if (string.source < FROM_LATIN1)
        return store_same(side, string, 1, block);
    tapvm_error *error = guest_reallocate(side, block, 1, string.size);
    if (error)
        return error;
    uint32_t index = 0, size = store_narrow(string, 0x80, block->bytes, &index);
    if (index == string.size)
        return NULL;
    return guest_reallocate(side, block, 1, most_utf8_bytes(string))
               ?: shrink(side, block, 1,
                         encode_rest(string, index, utf8_encode, block->bytes, size));
}

static tapvm_error *store_utf16(const struct call_side *side, struct wit_value string,
                                struct guest_block *block)
{
    if (string.source >= FROM_UTF16)
        return store_same(side, string, 2, block);
    return guest_reallocate(side, block, 2, 2 * string.size)
               ?: shrink(side, block, 2, encode_rest(string, 0, utf16_encode, block->bytes, 0));
}

/* Hopes for Latin-1, and widens what it has at the first character that does not fit. */
static tapvm_error *store_widening(const struct call_side *side, struct wit_value string,
                                   struct guest_block *block, bool *is_wide)
{
    tapvm_error *error = guest_reallocate(side, block, 2, string.size);
    if (error)
        return error;
    uint32_t index = 0, size = store_narrow(string, 0x100, block->bytes, &index);
    *is_wide = index < string.size;
    if (*is_wide) {
        error = guest_reallocate(side, block, 2, 2 * string.size);
        if (error)
            return error;
        for (size_t i = size; i-- > 0;)
            utf16_encode(block->bytes[i], block->bytes + 2 * i);
        size = encode_rest(string, index, utf16_encode, block->bytes, 2 * (size_t)size);
    }
    return shrink(side, block, 2, size);
}

static tapvm_error *store_narrowing(const struct call_side *side, struct wit_value string,
                                    struct guest_block *block, bool *is_wide)
{
    tapvm_error *error = store_same(side, string, 2, block);
    for (size_t i = 0; !error && !*is_wide && i < string.size; i++)
        *is_wide = block->bytes[2 * i + 1];
    if (error || *is_wide)
        return error;
    for (size_t i = 0; i < string.size; i++)
        block->bytes[i] = block->bytes[2 * i];
    return guest_reallocate(side, block, 1, string.size);
}

tapvm_error *string_lower(const struct call_side *side, struct wit_value string, uint32_t *address,
                          uint32_t *length)
{
    if (string.size > MAX_SEQUENCE_BYTES)
        return guest_trap("a string is longer than %u bytes", MAX_SEQUENCE_BYTES);
    tapvm_error *error = string.source == FROM_HOST ? check_characters(string) : NULL;
    if (error)
        return error;
    enum string_encoding encoding = side->options->encoding;
    struct guest_block block = {0};
    bool is_wide = false;
    if (encoding == STRING_UTF8)
        error = store_utf8(side, string, &block);
    else if (encoding == STRING_UTF16)
        error = store_utf16(side, string, &block);
    else if (string.source == FROM_LATIN1)
        error = store_same(side, string, 2, &block);
    else if (string.source == FROM_TAGGED_UTF16)
        error = store_narrowing(side, string, &block, &is_wide);
    else
        error = store_widening(side, string, &block, &is_wide);
    *address = block.address;
    *length =
        is_wide ? block.size / 2 | UTF16_TAG : block.size / (encoding == STRING_UTF16 ? 2 : 1);
    return error;
}
