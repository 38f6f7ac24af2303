/*
 * The streams of wasi:io. A kind of stream gives only operations that never block. The blocking
 * ones, skipping, splicing, the checks of a guest's lengths and staying closed are common to all.
 */
#ifndef VM_WASI_PREVIEW2_IO_STREAM_H
#define VM_WASI_PREVIEW2_IO_STREAM_H

#include "vm/wasi/preview2/pollable.h"

enum stream_status {
    STREAM_OK,
    STREAM_CLOSED,
    STREAM_FAILED
};

/* The representation of the `error` resource. */
struct stream_error {
    enum {
        STREAM_ERROR_FILE,
        STREAM_ERROR_SOCKET,
        STREAM_ERROR_HTTP
    } origin;
    int code;         /* an error number, or for HTTP a case of its error-code */
    const char *text; /* static */
};

struct stream;

/* An input stream is ready when it has bytes or has ended, and an output when it has room. */
struct stream_class {
    struct pollable_class pollable;

    /* Input. A count of 0 means that nothing has come yet. `size` is above 0. */
    enum stream_status (*read)(struct stream *stream, void *buffer, size_t size, size_t *count);

    /* Output. The room is 0 until a flush is complete. */
    enum stream_status (*check_write)(struct stream *stream, size_t *room);
    /* Takes all of the bytes, which are more than none and within the room that it last gave. */
    enum stream_status (*write)(struct stream *stream, const void *bytes, size_t size);
    /* Starts one. NULL where a write does that already. */
    enum stream_status (*flush)(struct stream *stream);

    /* May be NULL. The guest has dropped the stream, though a pollable may still refer to it. */
    void (*drop)(struct stream *stream);
};

/* The representation of `input-stream` and `output-stream`, and the start of each kind's struct. */
struct stream {
    struct pollable pollable;
    struct stream_error error; /* an operation sets it before it returns STREAM_FAILED */
    size_t permitted_bytes;
    bool is_closed; /* the guest has been told so, or of a failure */
};

static inline struct stream stream_of(const struct stream_class *class)
{
    return (struct stream){.pollable = {.class = &class->pollable, .references = 1}};
}

#endif
