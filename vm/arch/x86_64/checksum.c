/* CRC-32C, by the instruction for it: an engine exists only on a CPU with SSE 4.2. */
#include "vm/arch/cpu.h"

#include <nmmintrin.h>
#include <string.h>

__attribute__((target("sse4.2"))) uint32_t checksum_of(uint32_t before, const void *bytes,
                                                       size_t size)
{
    const uint8_t *at = bytes;
    uint64_t state = ~before;
    for (uint64_t word; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        state = _mm_crc32_u64(state, word);
    }
    for (; size; at++, size--)
        state = _mm_crc32_u8((uint32_t)state, *at);
    return ~(uint32_t)state;
}
