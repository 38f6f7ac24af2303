#include "bpf/tapstat/commands/memory/stack_output.h"

#include "bpf/tapstat/target/frame_output.h"
#include "probes/base/json.h"
#include "probes/report/output.h"

#include <inttypes.h>

static void write_frame(const struct frame_name *frame, size_t level, FILE *file)
{
    struct source_frame source = frame_source(frame, level);
    if (*source.file && source.line)
        fprintf(file, "%s at %s:%" PRIu32 "\n", source.function, source.file, source.line);
    else
        fprintf(file, "%s at 0x%" PRIx32 "\n", source.function, frame->place.offset);
}

void stack_write(const struct frame_name *frames, size_t count, size_t level, size_t most_callers,
                 int columns, FILE *file)
{
    for (size_t index = 0, callers = 0; callers <= most_callers && index < count; callers++) {
        if (callers > 0)
            fprintf(file, "%*s  from ", columns, "");
        write_frame(&frames[index], level, file);
        level = (level + 1) % frame_depth(&frames[index]);
        index += level == 0;
    }
}

json_t *stack_frame_json(const struct frame_name *frame, size_t level)
{
    struct frame_name outer = *frame;
    if (level > 0) {
        outer.file = frame->inlined[level].file;
        outer.line = frame->inlined[level].line;
        outer.inlined += level;
        outer.inlined_count = level + 1 < frame->inlined_count ? frame->inlined_count - level : 0;
    }
    json_t *object = with_frame_source(
        json_pack("{ss so}", "function", frame->name, "id", output_json_id(frame->place.id)),
        &outer);
    if (outer.line == 0)
        json_object_del(object, "line");
    return object;
}

json_t *stack_member(const struct frame_name *frames, size_t count)
{
    json_t *stack = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct frame_name *frame = &frames[i];
        json_t *offset = json_pack("{sI}", "offset", (json_int_t)frame->place.offset);
        stack = with_item(stack, with_members(stack_frame_json(frame, 0), offset));
    }
    return json_pack("{so}", "stack", stack);
}
