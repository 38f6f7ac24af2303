/* A loop of a few instructions, with a tracepoint in it unless UNTRACED is defined. */
#include "rounds.h"

#include <tapvm/guest.h>

#define TURNS 100000

void prepare(void)
{
}

uint64_t run_unit(uint32_t seed)
{
    uint64_t checksum = 0;
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        uint32_t value = next_random(&seed);
#ifndef UNTRACED
        TAPVM_TRACEPOINT(bench, turn, turn, value, checksum, "text");
#endif
        checksum = mix(checksum, value);
    }
    return checksum;
}
