/* Looks ahead for a line, within the same inlined call. */
#include "probes/base/near_line.h"

#include <string.h>

#define LINE_SEARCH_BYTES 64

static bool is_same_text(const char *first, const char *second)
{
    return first == second || (first && second && strcmp(first, second) == 0);
}

/* Whether two lists of `count` frames stand in the same inlined call. */
static bool is_same_call(const tapvm_source_frame *first, const tapvm_source_frame *second,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!is_same_text(first[i].function, second[i].function) ||
            (i > 0 && first[i].source.line != second[i].source.line))
            return false;
    return true;
}

tapvm_source source_near(frames_reader *read, void *function, uint32_t offset,
                         const tapvm_source_frame *frames, size_t count)
{
    tapvm_source source = frames[0].source;
    for (uint32_t ahead = 1; source.file && !source.line && ahead <= LINE_SEARCH_BYTES; ahead++) {
        tapvm_source_frame next[TAPVM_MAX_SOURCE_FRAMES];
        size_t depth = read(function, offset + ahead, next);
        if (!next[0].source.file) /* past the function's end */
            break;
        if (depth >= count && next[depth - count].source.line &&
            is_same_call(frames, &next[depth - count], count))
            return next[depth - count].source;
    }
    return source;
}
