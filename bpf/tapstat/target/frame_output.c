/* Text has the author's names and a line for each inlined call. JSON has one item a real frame. */
#include "bpf/tapstat/target/frame_output.h"

#include "probes/base/json.h"
#include "probes/base/text.h"
#include "probes/report/output.h"

#include <sys/param.h>

#define MAX_NAME_COLUMNS 48

static struct frame_name or_unknown(const struct frame_name *frame)
{
    if (frame && frame->name)
        return *frame;
    return (struct frame_name){.place = frame ? frame->place : (struct place){0},
                               .name = "unknown",
                               .module = "unknown",
                               .file = ""};
}

static json_t *inlined_json(const struct frame_name *frame)
{
    json_t *list = json_array();
    for (size_t level = 0; level < frame->inlined_count; level++) {
        struct source_frame source = frame_source(frame, level);
        list = with_item(list, json_pack("{ss ss sI}", "function", source.function, "file",
                                         *source.file ? source.file : "unknown", "line",
                                         (json_int_t)source.line));
    }
    return json_pack("{so}", "inlined", list);
}

json_t *with_frame_source(json_t *object, const struct frame_name *frame)
{
    object = with_members(object, json_pack("{ss* ss* so*}", "source_name", frame->source_name,
                                            "file", *frame->file ? frame->file : NULL, "line",
                                            *frame->file ? json_integer(frame->line) : NULL));
    return frame->inlined_count ? with_members(object, inlined_json(frame)) : object;
}

json_t *frames_json(struct frame_name *const *frames, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        struct frame_name frame = or_unknown(frames[i]);
        json_t *item =
            json_pack("{ss so ss sI ss}", "function", frame.name, "id",
                      output_json_id(frame.place.id), "module", frame.module, "offset",
                      (json_int_t)frame.place.offset, "tier", tier_name(frame.place.tier));
        list = with_item(list, with_frame_source(item, &frame));
    }
    return list;
}

static size_t name_columns(struct frame_name *const *frames, size_t count)
{
    size_t columns = 0;
    for (size_t i = 0; i < count && columns < MAX_NAME_COLUMNS; i++) {
        struct frame_name frame = or_unknown(frames[i]);
        for (size_t level = 0; level < frame_depth(&frame); level++)
            columns = MAX(columns, text_width(frame_source(&frame, level).function));
    }
    return MIN(columns, MAX_NAME_COLUMNS);
}

static void print_frame(const struct frame_name *frame, size_t number, size_t columns, FILE *file)
{
    for (size_t level = 0; level < frame_depth(frame); level++) {
        struct source_frame source = frame_source(frame, level);
        fprintf(file, "  #%-4zu %-*s  0x%06x  %-11s  ", number + level,
                text_field_width(source.function, columns), source.function, frame->place.offset,
                level + 1 < frame_depth(frame) ? "inlined" : tier_name(frame->place.tier));
        if (*source.file)
            fprintf(file, "%s:%u\n", source.file, source.line);
        else
            fprintf(file, "%s\n", frame->module);
    }
}

void frames_print(struct frame_name *const *frames, size_t count, FILE *file)
{
    size_t columns = name_columns(frames, count);
    for (size_t i = 0, number = 0; i < count; i++) {
        struct frame_name frame = or_unknown(frames[i]);
        print_frame(&frame, number, columns, file);
        number += frame_depth(&frame);
        size_t repeats = 0;
        while (i + repeats + 1 < count && frames[i + repeats + 1] == frames[i])
            repeats++;
        if (repeats > 1) {
            fprintf(file, "        ... and %zu more of the same\n", repeats * frame_depth(&frame));
            i += repeats;
            number += repeats * frame_depth(&frame);
        }
    }
}
