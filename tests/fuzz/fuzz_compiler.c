/* The compiler, against the interpreter. An input is a module. */
#include "tests/fuzz/replay.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    run_and_replay(bytes, size, TAPVM_TIERING_COMPILED);
    return 0;
}
