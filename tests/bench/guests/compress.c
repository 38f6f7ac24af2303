/* Bytes, shifts and masks: text is packed with LZ77 and gamma codes, unpacked, and checked. */
#include "rounds.h"

#include <string.h>

enum {
    CORPUS_BYTES = 1 << 16,
    BLOCK_BYTES = 4096,
    HASHES = 1024,
    MIN_MATCH = 3,
    MAX_TRIES = 8
};

typedef struct {
    uint8_t *at;
    uint64_t pending;
    int pending_count;
} Bits;

static uint8_t corpus[CORPUS_BYTES];
static uint32_t crc_table[256];

/* Chains of earlier places with the same hash. A place is stored plus one, so 0 ends a chain. */
static uint16_t newest[HASHES], older[BLOCK_BYTES];

void prepare(void)
{
    uint32_t random = 13;
    for (int size = 0; size < CORPUS_BYTES - 16;) {
        uint32_t commonness = 1 + next_random(&random) % 300;
        uint32_t word = next_random(&random) % commonness;
        for (uint32_t left = 2 + word % 8; left > 0; left--)
            corpus[size++] = "eeettaaoinshrdlucmwfgypb"[next_random(&word) % 24];
        corpus[size++] = commonness % 12 ? ' ' : '\n';
    }
    for (uint32_t byte = 0; byte < 256; byte++) {
        crc_table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            crc_table[byte] = crc_table[byte] >> 1 ^ (crc_table[byte] & 1 ? 0xedb88320u : 0);
    }
}

static void put_bits(Bits *bits, uint32_t value, int count)
{
    bits->pending = bits->pending << count | value;
    for (bits->pending_count += count; bits->pending_count >= 8; bits->pending_count -= 8)
        *bits->at++ = bits->pending >> (bits->pending_count - 8);
}

static uint32_t get_bits(Bits *bits, int count)
{
    for (; bits->pending_count < count; bits->pending_count += 8)
        bits->pending = bits->pending << 8 | *bits->at++;
    bits->pending_count -= count;
    return bits->pending >> bits->pending_count & ((1u << count) - 1);
}

static void put_gamma(Bits *bits, uint32_t value)
{
    put_bits(bits, value, 2 * (31 - __builtin_clz(value)) + 1);
}

static uint32_t get_gamma(Bits *bits)
{
    int width = 0;
    while (!get_bits(bits, 1))
        width++;
    return 1u << width | get_bits(bits, width);
}

static void remember(const uint8_t *text, int place)
{
    uint32_t three_bytes = text[place] << 16 | text[place + 1] << 8 | text[place + 2];
    uint32_t hash = (three_bytes * 2654435761u >> 20) % HASHES;
    older[place] = newest[hash];
    newest[hash] = place + 1;
}

static int longest_match(const uint8_t *text, int place, int *distance)
{
    int longest = 0, tries = MAX_TRIES;
    for (int link = older[place]; link && tries > 0; link = older[link - 1], tries--) {
        int length = 0;
        while (place + length < BLOCK_BYTES && text[link - 1 + length] == text[place + length])
            length++;
        if (length > longest) {
            longest = length;
            *distance = place - (link - 1);
        }
    }
    return longest;
}

static void pack(const uint8_t *text, Bits *bits)
{
    memset(newest, 0, sizeof newest);
    for (int place = 0; place < BLOCK_BYTES; place++) {
        int distance = 0;
        remember(text, place);
        int length = longest_match(text, place, &distance);
        if (length < MIN_MATCH) {
            put_gamma(bits, 1);
            put_bits(bits, text[place], 7);
            continue;
        }
        put_gamma(bits, length - 1);
        put_bits(bits, distance, 12);
        while (--length > 0)
            remember(text, ++place);
    }
    put_bits(bits, 0, 7);
}

static void unpack(Bits *bits, uint8_t *text)
{
    for (uint8_t *end = text + BLOCK_BYTES; text < end;) {
        uint32_t length = get_gamma(bits) + 1;
        if (length < MIN_MATCH) {
            *text++ = get_bits(bits, 7);
            continue;
        }
        for (const uint8_t *from = text - get_bits(bits, 12); length > 0; length--)
            *text++ = *from++;
    }
}

static uint32_t crc_of(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ crc_table[(crc ^ bytes[i]) & 0xff];
    return ~crc;
}

uint64_t run_unit(uint32_t seed)
{
    static uint8_t packed[2 * BLOCK_BYTES], unpacked[BLOCK_BYTES];
    const uint8_t *text = corpus + next_random(&seed) % (CORPUS_BYTES - 2 * BLOCK_BYTES);
    Bits writer = {.at = packed}, reader = {.at = packed};
    pack(text, &writer);
    unpack(&reader, unpacked);
    if (memcmp(text, unpacked, BLOCK_BYTES) != 0)
        fail("the text did not survive");
    return crc_of(packed, writer.at - packed);
}
