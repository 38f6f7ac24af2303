/* Lists the stale commands by script and line. */
#include "tests/conformance/spec_stale.h"

#include <fnmatch.h>

#include "probes/base/array.h"

#define MAX_LINES 24

static const struct {
    const char *path;
    int lines[MAX_LINES];
} stale[] = {
    /* The threads proposal's scripts expect a second table or memory to be invalid. */
    {"*/threads/imports/imports.json", {310, 314, 318, 405, 409, 413}},
    {"*/threads/memory/memory.json", {14, 15}},
    /* In 2.0 limits and offsets had 32 bits, and one zero byte stood for the index of a memory. */
    {"*/spec/binary-leb128.wast", {218, 226, 405, 462, 526, 534, 542, 551, 731, 750, 844, 863}},
    {"*/spec/binary.wast", {223, 276, 284, 475, 483, 540, 604, 612, 620, 639,  733,
                            752, 857, 877, 897, 916, 935, 955, 974, 993, 1011, 1029}},
    /* The flag of a shared memory was malformed. */
    {"*/spec/binary.wast", {1563}},
    /* A constant expression could read only imported globals. */
    {"*/spec/data.wast", {85, 89}},
    {"*/spec/elem.wast", {171, 175}},
    {"*/spec/global.wast", {352, 356}},
    /* A second memory was invalid. */
    {"*/spec/imports.wast", {483, 487, 491}},
    {"*/spec/memory.wast", {10, 11}},
};

bool spec_is_stale(const char *path, long long line)
{
    for (size_t i = 0; i < COUNT_OF(stale); i++)
        for (size_t j = 0; j < MAX_LINES && stale[i].lines[j]; j++)
            if (stale[i].lines[j] == line && fnmatch(stale[i].path, path, 0) == 0)
                return true;
    return false;
}
