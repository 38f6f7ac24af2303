/* Counts the lines of a tool's file, and keeps its first failure for the end. */
#include "probes/tools/stream.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/report/trace_lines.h"
#include "probes/tools/tool.h"

tapvm_error *stream_open(struct stream *stream, const char *title, FILE *file, tapvm_format format)
{
    *stream = (struct stream){
        .title = title, .file = file, .start_ns = now_ns(), .lock = PTHREAD_MUTEX_INITIALIZER};
    stream->fork_guard.mutex = &stream->lock;
    fork_guard_add(&stream->fork_guard);
    if (!file)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "%s needs a file to write to", title);
    return tool_format(format, &stream->format);
}

void stream_write(struct stream *stream, tapvm_error *(*write)(struct stream *stream, void *line),
                  void *line)
{
    pthread_mutex_lock(&stream->lock);
    if (!stream->failure)
        stream->failure = write(stream, line);
    if (!stream->failure && ferror(stream->file))
        stream->failure = error_from_errno("cannot write %s", stream->title);
    stream->written += !stream->failure;
    stream->lost += stream->failure != NULL;
    pthread_mutex_unlock(&stream->lock);
}

void stream_discard(struct stream *stream)
{
    fork_guard_remove(&stream->fork_guard);
    pthread_mutex_destroy(&stream->lock);
}

tapvm_error *stream_close(struct stream *stream)
{
    tapvm_error *error =
        trace_write_end(stream->written, stream->lost, stream->format, stream->file);
    if (!error)
        error = tool_flush(stream->file, stream->title);
    stream_discard(stream);
    if (!stream->failure)
        return error;
    tapvm_error_free(error);
    return stream->failure;
}
