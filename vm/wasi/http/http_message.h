/*
 * A request or a response, with the part of its body that is in flight. The guest's resources for
 * it, for its body and for that body's stream are all references to this one object.
 *
 * A message is passive. The guest has one end of the body, and a transport has the other: libcurl
 * or the server. Transports run on the guest's own thread, in the background of its waits (see
 * pollable_run_in_background), so nothing here has a lock.
 */
#ifndef VM_WASI_HTTP_HTTP_MESSAGE_H
#define VM_WASI_HTTP_HTTP_MESSAGE_H

#include "vm/wasi/http/http_error.h"
#include "vm/wasi/http/http_fields.h"
#include "vm/wasi/preview2/io_stream.h"

/* A body's writer waits while its reader is this far behind. */
#define BODY_WINDOW_BYTES ((size_t)64 << 10)
/* Of a method, a scheme, an authority, and a path with its query. */
#define MOST_TARGET_BYTES (16 << 10)

enum body_state {
    BODY_OPEN,
    BODY_FINISHED,
    BODY_FAILED,
};

struct http_message {
    struct stream stream; /* of the body. Its references are the message's */
    struct http_fields *headers;
    struct http_fields *trailers; /* may be NULL */
    /* Of a request. Each is from malloc, and all but the method may be NULL. */
    char *method, *scheme, *authority, *target;
    uint16_t status; /* of a response; 0 until its head has come */

    enum body_state state; /* the reason for a failure is `stream.error` */
    ARRAY(char) buffer;
    size_t taken_bytes;       /* at the start of the buffer */
    uint64_t written_bytes;   /* in all */
    uint64_t declared_length; /* of an outgoing body, or UNKNOWN_LENGTH */
    bool is_body_taken, is_stream_taken, is_sent, is_flushing;
    bool is_unwanted; /* the reader has left, so what is written is dropped */
};

/* Takes over `headers`, on failure too, and makes them immutable. Both may be NULL. */
struct http_message *message_new(struct http_fields *headers);

static inline struct http_message *message_retain(struct http_message *message)
{
    pollable_retain(&message->stream.pollable);
    return message;
}

static inline void message_release(struct http_message *message)
{
    if (message)
        pollable_release(&message->stream.pollable);
}

/* For a transport, which has one reference. */
static inline bool message_is_held_by_guest(const struct http_message *message)
{
    return message->stream.pollable.references > 1;
}

/* A transport takes on an outgoing message. A body that the guest has not asked for is empty. */
void message_send(struct http_message *message);

/* Lets the transports do what they can without waiting. */
void message_drive(const struct http_message *message);

/* These give a new reference. */
struct stream *message_input_stream(struct http_message *message);
struct stream *message_output_stream(struct http_message *message);

static inline size_t body_pending_bytes(const struct http_message *message)
{
    return message->buffer.count - message->taken_bytes;
}

/* Whether the guest may write nothing until the transport has taken some. */
bool body_holds_up_writer(const struct http_message *message);

/* Without memory the body fails. */
void body_put(struct http_message *message, const void *bytes, size_t size);
size_t body_take(struct http_message *message, void *buffer, size_t size);
void body_discard(struct http_message *message);

/* These do nothing unless it is open. The first fails it if it is not as long as it declared. */
void body_finish(struct http_message *message);
void body_fail(struct http_message *message, enum http_failure failure);

#endif
