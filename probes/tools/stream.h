/* A file of lines that several threads write, and whose failure must not disturb any of them. */
#ifndef PROBES_TOOLS_STREAM_H
#define PROBES_TOOLS_STREAM_H

#include "probes/base/fork_guard.h"
#include "probes/report/output.h"

#include <tapvm/tools.h>

#include <pthread.h>

struct stream {
    const char *title; /* such as "the trace" */
    FILE *file;
    enum format format;
    uint64_t start_ns;
    pthread_mutex_t lock; /* guards the rest, and keeps lines in the order of their numbers */
    struct fork_guard fork_guard;
    uint64_t written;
    uint64_t lost;
    tapvm_error *failure; /* the first; no line is written after it */
};

/* Whether or not it fails, end with stream_close or, if no line was written, stream_discard. */
tapvm_error *stream_open(struct stream *stream, const char *title, FILE *file, tapvm_format format);

/* Calls `write` under the lock, unless an earlier line has failed. */
void stream_write(struct stream *stream, tapvm_error *(*write)(struct stream *stream, void *line),
                  void *line);

/* Writes the closing line, flushes, and gives the first failure. The file stays open. */
tapvm_error *stream_close(struct stream *stream);
void stream_discard(struct stream *stream);

#endif
