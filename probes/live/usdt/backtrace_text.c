/* Names the frames at once, since a VM that fails as it starts is gone before a tracer can ask. */
#include "probes/live/usdt/backtrace_text.h"

#include "probes/base/array.h"
#include "probes/base/near_line.h"
#include "probes/base/text.h"

#include <stdio.h>

#define MAX_FIELD_BYTES 1024
#define CUT_LINE "...\n"

struct lines {
    char *text;
    size_t size;
    bool is_full;
};

static int fitting(const char *text)
{
    return (int)text_fitting_size(text, MAX_FIELD_BYTES);
}

static void add_line(struct lines *lines, const tapvm_source_frame *frame, const char *module,
                     uint32_t offset, bool is_inlined)
{
    const char *file = frame->source.file;
    char *place = text_printable(file ?: module, strlen(file ?: module));
    char number[sizeof "+0xffffffff"];
    snprintf(number, sizeof number, file ? ":%u" : "+0x%x", file ? frame->source.line : offset);
    size_t room = TAPVM_USDT_MAX_BACKTRACE - strlen(CUT_LINE) - lines->size, size = room;
    if (place && !lines->is_full)
        size = (size_t)snprintf(lines->text + lines->size, room, "%.*s\t%.*s%s%s\n",
                                fitting(frame->function), frame->function, fitting(place), place,
                                number, is_inlined ? "\tinlined" : "");
    free(place);
    lines->is_full = size >= room;
    lines->size += lines->is_full ? 0 : size;
}

static size_t read_sources(void *function, uint32_t offset,
                           tapvm_source_frame frames[static TAPVM_MAX_SOURCE_FRAMES])
{
    return tapvm_function_frames(function, offset, frames, TAPVM_MAX_SOURCE_FRAMES);
}

static bool add_stack(struct lines *lines, const tapvm_guest_end *end)
{
    tapvm_caller callers[TAPVM_USDT_MAX_PLACES];
    bool is_cut = false;
    size_t count = end->read_stack(end->stack, callers, COUNT_OF(callers), &is_cut);
    for (size_t i = 0; i < count && !lines->is_full; i++) {
        tapvm_function *function = callers[i].function;
        tapvm_source_frame frames[TAPVM_MAX_SOURCE_FRAMES];
        size_t depth = read_sources(function, callers[i].offset, frames);
        frames[0].source = source_near(read_sources, function, callers[i].offset, frames, depth);
        for (size_t level = 0; level < depth; level++)
            add_line(lines, &frames[level], tapvm_unit_name(tapvm_function_unit(function)),
                     callers[i].offset, level + 1 < depth);
    }
    return is_cut;
}

/* Up to the first gap in it. */
static bool add_errors_backtrace(struct lines *lines, const tapvm_error *error)
{
    uint32_t depth = 1;
    const tapvm_backtrace_frame *frame;
    for (size_t i = 0; (frame = tapvm_error_frame(error, i)) && (!i || frame->depth + 1 == depth);
         i++) {
        const tapvm_source_frame *source;
        for (size_t level = 0; (source = tapvm_error_source_frame(error, i, level)); level++)
            add_line(lines, source, frame->module, frame->offset,
                     tapvm_error_source_frame(error, i, level + 1));
        depth = frame->depth;
    }
    return depth > 1;
}

void backtrace_text(const tapvm_guest_end *end, char text[static TAPVM_USDT_MAX_BACKTRACE])
{
    struct lines lines = {.text = text};
    bool is_cut =
        end->read_stack ? add_stack(&lines, end) : add_errors_backtrace(&lines, end->error);
    snprintf(text + lines.size, sizeof CUT_LINE, "%s", is_cut || lines.is_full ? CUT_LINE : "");
}
