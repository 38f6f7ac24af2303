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
};

bool spec_is_stale(const char *path, long long line)
{
    for (size_t i = 0; i < COUNT_OF(stale); i++)
        for (size_t j = 0; j < MAX_LINES && stale[i].lines[j]; j++)
            if (stale[i].lines[j] == line && fnmatch(stale[i].path, path, 0) == 0)
                return true;
    return false;
}
