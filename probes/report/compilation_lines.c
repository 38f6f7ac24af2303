/* The lines of a compilation log, as text and JSON. */
#include "probes/report/compilation_lines.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A stream cannot know its widest value. One that is wider shifts the rest of its own line. */
#define FUNCTION_COLUMNS 32
#define CONFIGURATION_COLUMNS (sizeof "probed+counting" - 1)
#define TIME_COLUMNS ((int)sizeof "123.4(12.3+111.1)" - 1)

const char *compilation_event_name(tapvm_compilation_event event)
{
    static const char *const names[COMPILATION_EVENT_COUNT] = {
        [TAPVM_COMPILE_QUEUED] = "queued",
        [TAPVM_COMPILE_UNQUEUED] = "unqueued",
        [TAPVM_COMPILE_START] = "start",
        [TAPVM_COMPILE_DONE] = "done",
        [TAPVM_COMPILE_FAILED] = "failed",
        [TAPVM_COMPILE_DEOPT] = "deopt",
        [TAPVM_COMPILE_INVALIDATED] = "invalidated",
    };
    return names[event];
}

bool compilation_event_is_detail(tapvm_compilation_event event)
{
    return event == TAPVM_COMPILE_QUEUED || event == TAPVM_COMPILE_UNQUEUED ||
           event == TAPVM_COMPILE_START;
}

static json_t *integer_or_none(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : NULL;
}

static json_t *text_or_none(const char *text)
{
    return text && *text ? output_json_text(text) : NULL;
}

/* clang-format off */
static json_t *done_json(const struct compilation_line *line)
{
    const tapvm_compilation *event = line->event;
    uint64_t duration_ns = event->front_ns + event->back_ns;
    return json_pack("{sI sI sI sI sI sI sI sI sI so so* so*}",
                     "body_bytes", (json_int_t)event->body_bytes,
                     "duration_ns", (json_int_t)duration_ns,
                     "front_ns", (json_int_t)event->front_ns,
                     "back_ns", (json_int_t)event->back_ns,
                     "inlined_calls", (json_int_t)event->inlined_calls,
                     "dispatched_calls", (json_int_t)event->dispatched_calls,
                     "ir_size_before", (json_int_t)event->ir_size_before,
                     "ir_size_after", (json_int_t)event->ir_size_after,
                     "code_bytes", (json_int_t)event->code_bytes,
                     "code_address", output_json_id((uintptr_t)event->code_address),
                     "file", text_or_none(line->source.file),
                     "line", integer_or_none(line->source.line));
}

static json_t *particulars_json(const struct compilation_line *line)
{
    const tapvm_compilation *event = line->event;
    switch (event->event) {
    case TAPVM_COMPILE_QUEUED:
        return json_pack("{sI sI}", "hotness", (json_int_t)event->hotness,
                         "queue_length", (json_int_t)event->queue_length);
    case TAPVM_COMPILE_START:
        return json_pack("{sI}", "waited_ns", (json_int_t)event->waited_ns);
    case TAPVM_COMPILE_DONE:
        return done_json(line);
    case TAPVM_COMPILE_DEOPT:
        return json_pack("{so sI so*}", "reason", output_json_text(event->reason),
                         "offset", (json_int_t)event->offset, "cause", text_or_none(event->cause));
    default:
        return json_pack("{so so*}", "reason", output_json_text(event->reason),
                         "cause", text_or_none(event->cause));
    }
}

static json_t *line_json(const struct compilation_line *line)
{
    const tapvm_compilation *event = line->event;
    json_t *object = json_pack("{ss sI sI so* so so* so so sI so* so*}",
                               "event", compilation_event_name(event->event),
                               "time_ns", (json_int_t)line->time_ns,
                               "unix_ns", (json_int_t)line->unix_ns,
                               "pid", integer_or_none(line->pid),
                               "function", output_json_text(line->function),
                               "source_name", text_or_none(line->source_name),
                               "id", output_json_id(line->function_id),
                               "module", output_json_text(line->module),
                               "job", (json_int_t)event->job,
                               "configuration", text_or_none(event->configuration),
                               "level", integer_or_none(event->level));
    return with_members(object, particulars_json(line));
}
/* clang-format on */

/* Pads to `columns`. False without memory. */
static bool put(FILE *file, const char *text, size_t columns)
{
    char *printable = text_printable(text, strlen(text));
    if (!printable)
        return false;
    fprintf(file, "%-*s", text_field_width(printable, columns), printable);
    free(printable);
    return true;
}

static double milliseconds(uint64_t duration_ns)
{
    return (double)duration_ns / NS_PER_MS;
}

static bool put_done(FILE *file, const struct compilation_line *line)
{
    const tapvm_compilation *event = line->event;
    char time[3 * QUANTITY_TEXT_SIZE];
    text_format(time, sizeof time, "%.1f(%.1f+%.1f)",
                milliseconds(event->front_ns + event->back_ns), milliseconds(event->front_ns),
                milliseconds(event->back_ns));
    fprintf(file,
            "body %6" PRIu32 " B  time %*s ms  inlined %3" PRIu32 "  dispatched %4" PRIu32
            "  IR %6" PRIu32 " -> %6" PRIu32 "  code %7" PRIu32 " B at 0x%012" PRIxPTR "  ",
            event->body_bytes, TIME_COLUMNS, time, event->inlined_calls, event->dispatched_calls,
            event->ir_size_before, event->ir_size_after, event->code_bytes,
            (uintptr_t)event->code_address);
    bool has_source = line->source.file && *line->source.file;
    bool is_whole = put(file, has_source ? line->source.file : "n/a", 0);
    if (has_source && line->source.line)
        fprintf(file, ":%" PRIu32, line->source.line);
    return is_whole;
}

static bool put_reason(FILE *file, const tapvm_compilation *event)
{
    bool is_whole = put(file, event->reason, 0);
    if (event->event == TAPVM_COMPILE_DEOPT)
        fprintf(file, " at offset 0x%" PRIx32, event->offset);
    if (!*event->cause)
        return is_whole;
    fputs(", caused by ", file);
    return put(file, event->cause, 0) && is_whole;
}

static bool put_particulars(FILE *file, const struct compilation_line *line)
{
    const tapvm_compilation *event = line->event;
    char text[QUANTITY_TEXT_SIZE];
    switch (event->event) {
    case TAPVM_COMPILE_QUEUED:
        fprintf(file, "hotness %s  queue %" PRIu32, count_text(event->hotness, text),
                event->queue_length);
        return true;
    case TAPVM_COMPILE_START:
        fprintf(file, "waited %s", duration_text(event->waited_ns, text));
        return true;
    case TAPVM_COMPILE_DONE:
        return put_done(file, line);
    default:
        return put_reason(file, event);
    }
}

static bool put_line(FILE *file, const struct compilation_line *line)
{
    const tapvm_compilation *event = line->event;
    fprintf(file, "%4" PRIu64 ".%03" PRIu64 " ", line->time_ns / NS_PER_S,
            line->time_ns % NS_PER_S / NS_PER_MS);
    if (line->pid)
        fprintf(file, "%7" PRIu32 " ", line->pid);
    fprintf(file, "%-11s job %-5" PRIu64 " ", compilation_event_name(event->event), event->job);
    bool is_whole = put(file, shown_name(line->function, line->source_name), FUNCTION_COLUMNS);
    if (event->level)
        fprintf(file, " L%" PRIu32 " ", event->level);
    else
        fputs("    ", file);
    is_whole &= put(file, event->configuration, CONFIGURATION_COLUMNS);
    fputc(' ', file);
    is_whole &= put_particulars(file, line);
    fputc('\n', file);
    return is_whole;
}

tapvm_error *compilation_write_line(const struct compilation_line *line, enum format format,
                                    FILE *file)
{
    if (format == FORMAT_JSON)
        return output_json_line(file, line_json(line));
    flockfile(file);
    bool is_whole = put_line(file, line);
    funlockfile(file);
    return is_whole ? NULL : error_out_of_memory();
}
