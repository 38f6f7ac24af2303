/* Where reports go and in which form: -o FILE and --format. No write error passes unnoticed. */
#ifndef PROBES_REPORT_OUTPUT_H
#define PROBES_REPORT_OUTPUT_H

#include <tapvm/base.h>

#include <jansson.h>
#include <stdio.h>

/* The row for all that found no room in a report. */
#define OTHER_NAME "(other)"

/* Text shows a function in its author's spelling, which is NULL unless the language has its own. */
static inline const char *shown_name(const char *name, const char *source_name)
{
    return source_name ? source_name : name;
}

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
};

tapvm_error *format_parse(const char *text, enum format *format);

/* A program that uses one ignores SIGPIPE, so that a closed pipe is an error like any other. */
struct output;

/*
 * Opens `path`; "-" is standard output, and NULL the descriptor `default_fd`. An existing file
 * keeps its contents until the first new bytes have found room in it, or until output_close.
 */
tapvm_error *output_open(const char *path, int default_fd, struct output **output);

/*
 * A buffered stream for stdio, from any thread; it has no fileno. Signals do not disturb its
 * writes, and after one has failed the rest are dropped.
 */
FILE *output_file(struct output *output);
bool output_is_terminal(const struct output *output);

/* Calls `handler` once, inside the write that first fails. It must not use the stream. */
void output_on_failure(struct output *output, void (*handler)(void *data, int error_number),
                       void *data);

/*
 * Calls `handler` ten times a second while a write waits for the reader. The same rule holds, but
 * it may give up with output_mute.
 */
void output_on_stall(struct output *output, void (*handler)(void *data), void *data);

/*
 * What is written from now on is of use only as a whole. If a regular file has had nothing new so
 * far, it gets all of that at output_release or output_close, and after a write error none of it.
 */
void output_hold(struct output *output);

/* The work has begun. Unless the output is held, its file now exists, for a reader to follow. */
void output_start(struct output *output);

/* All give the first write error so far, such as "cannot write to out.json: No space left …". */
tapvm_error *output_flush(struct output *output);
tapvm_error *output_release(struct output *output);
tapvm_error *output_close(struct output *output);

/* Drops every later write, for a writer that says a last word when it is ended. */
void output_mute(struct output *output);

/* Closes an output whose work has failed. What is held or buffered is dropped. */
void output_abandon(struct output *output);

/* Ends the first line of a text report with the number of lost events, if there are any. */
void output_end_summary(FILE *file, uint64_t lost);

/* A JSON string of the printable form of any bytes; NULL without memory. */
json_t *output_json_text(const char *text);

/* A string such as "0x100000007", since 64 bits do not survive every reader of JSON. */
json_t *output_json_id(uint64_t function_id);

/* Writes `object` as one line and releases it. NULL, from a failed json_pack, is out of memory. */
tapvm_error *output_json_line(FILE *file, json_t *object);
/*
 * Likewise for `head`, which has a member already, with the array "rows" as its last. Those are
 * made and written one by one: each repeats its names, so together they may not fit in memory.
 */
tapvm_error *output_json_report(FILE *file, json_t *head, size_t row_count,
                                json_t *(*row_at)(const void *context, size_t index),
                                const void *context);

#endif
