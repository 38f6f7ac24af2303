/* The compilation log: one line for each thing that the compiler does. */
#include "probes/tools/tool.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/report/compilation_lines.h"
#include "probes/tools/stream.h"

#include <stdlib.h>

struct tapvm_compilation_log {
    struct tool tool;
    struct stream stream;
    bool with_details;
};

/* Lines are rare, and someone may be following a process that runs for days: each is flushed. */
static tapvm_error *write_line(struct stream *stream, void *data)
{
    struct compilation_line *line = data;
    uint64_t time_ns = now_ns();
    line->time_ns = time_ns - stream->start_ns;
    line->unix_ns = unix_ns_at(time_ns);
    tapvm_error *error = compilation_write_line(line, stream->format, stream->file);
    return error ? error : tool_flush(stream->file, stream->title);
}

static void log_event(void *data, const tapvm_compilation *event)
{
    tapvm_compilation_log *log = data;
    if (!log->with_details && compilation_event_is_detail(event->event))
        return;
    struct compilation_line line = {
        .event = event,
        .function_id = tapvm_function_id(event->function),
        .function = tapvm_function_name(event->function),
        .source_name = function_source_name(event->function),
        .module = tapvm_unit_name(tapvm_function_unit(event->function)),
    };
    if (event->event == TAPVM_COMPILE_DONE)
        line.source = tapvm_function_source(event->function, TAPVM_WHOLE_FUNCTION);
    stream_write(&log->stream, write_line, &line);
}

tapvm_error *tapvm_compilation_log_attach(tapvm_instrumenter *instrumenter,
                                          const tapvm_compilation_log_options *options,
                                          tapvm_compilation_log **log)
{
    tapvm_compilation_log_options known;
    tapvm_error *error = options_copy(&known, sizeof known, options);
    if (error)
        return error;
    tapvm_compilation_log *made = calloc(1, sizeof *made);
    if (!made)
        return error_out_of_memory();
    made->with_details = known.with_details;
    tapvm_tracer_options tracer = {
        .name = "compilation log",
        .function = known.function,
        .unit = known.unit,
        .on_compilation = log_event,
    };
    error = stream_open(&made->stream, "the compilation log", known.file, known.format);
    if (!error)
        error = tool_attach(&made->tool, instrumenter, &tracer, known.filter, known.module_filter);
    if (error) {
        tool_detach(&made->tool);
        stream_discard(&made->stream);
        free(made);
        return error;
    }
    *log = made;
    return NULL;
}

tapvm_error *tapvm_compilation_log_detach(tapvm_compilation_log *log)
{
    if (!log)
        return NULL;
    tool_detach(&log->tool);
    tapvm_error *error = stream_close(&log->stream);
    free(log);
    return error;
}
