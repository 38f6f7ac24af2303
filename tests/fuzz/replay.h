/* Runs an arbitrary module three times, and requires the runs to agree. */
#ifndef TESTS_FUZZ_REPLAY_H
#define TESTS_FUZZ_REPLAY_H

#include "tests/fuzz/fuzzer.h"

/*
 * The first run is interpreted, and hears every instruction so as to stop at a budget. The calls
 * that it finished are then repeated under `tiering`: once plain, and once with block counters.
 */
void run_and_replay(const uint8_t *bytes, size_t size, tapvm_tiering tiering);

#endif
