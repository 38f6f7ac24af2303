/* Messages, and the streams through which a guest reads and writes their bodies. */
#include "vm/wasi/http/http_message.h"

#include <sys/param.h>

static struct http_message *message_of(void *stream)
{
    return stream;
}

static void message_free(struct pollable *pollable)
{
    struct http_message *message = message_of(pollable);
    fields_release(message->headers);
    fields_release(message->trailers);
    free(message->method);
    free(message->scheme);
    free(message->authority);
    free(message->target);
    free(message->buffer.items);
    free(message);
}

void message_drive(const struct http_message *message)
{
    /* An interrupt is seen by the guest's next wait or safepoint. */
    bool none;
    (void)pollables_poll(message->headers->guest, NULL, 0, false, &none);
}

void body_fail(struct http_message *message, enum http_failure failure)
{
    if (message->state != BODY_OPEN)
        return;
    message->state = BODY_FAILED;
    message->stream.error = (struct stream_error){
        .origin = STREAM_ERROR_HTTP, .code = (int)failure, .text = http_failure_name(failure)};
}

static void fail_for_size(struct http_message *message)
{
    body_fail(message,
              message->method ? HTTP_ERROR_REQUEST_BODY_SIZE : HTTP_ERROR_RESPONSE_BODY_SIZE);
}

void body_finish(struct http_message *message)
{
    if (message->declared_length != UNKNOWN_LENGTH &&
        message->declared_length != message->written_bytes)
        fail_for_size(message);
    if (message->state == BODY_OPEN)
        message->state = BODY_FINISHED;
}

void body_put(struct http_message *message, const void *bytes, size_t size)
{
    if (size > message->declared_length - message->written_bytes)
        fail_for_size(message);
    if (message->state != BODY_OPEN || !size)
        return;
    message->written_bytes += size;
    if (message->is_unwanted)
        return;
    size_t pending = body_pending_bytes(message);
    if (message->taken_bytes > pending) {
        memcpy(message->buffer.items, message->buffer.items + message->taken_bytes, pending);
        message->buffer.count = pending;
        message->taken_bytes = 0;
    }
    if (!ARRAY_RESERVE(&message->buffer, message->buffer.count + size)) {
        body_fail(message, HTTP_ERROR_INTERNAL);
        return;
    }
    memcpy(message->buffer.items + message->buffer.count, bytes, size);
    message->buffer.count += size;
}

size_t body_take(struct http_message *message, void *buffer, size_t size)
{
    size = MIN(size, body_pending_bytes(message));
    if (size)
        memcpy(buffer, message->buffer.items + message->taken_bytes, size);
    message->taken_bytes += size;
    message->is_flushing &= body_pending_bytes(message) > 0;
    return size;
}

void body_discard(struct http_message *message)
{
    message->is_unwanted = true;
    message->is_flushing = false;
    message->taken_bytes = message->buffer.count;
}

static enum stream_status status_of(const struct http_message *message)
{
    return message->state == BODY_OPEN       ? STREAM_OK
           : message->state == BODY_FINISHED ? STREAM_CLOSED
                                             : STREAM_FAILED;
}

static bool is_readable(struct pollable *pollable, struct wait_set *set)
{
    (void)set;
    const struct http_message *message = message_of(pollable);
    return body_pending_bytes(message) || message->state != BODY_OPEN || message->is_unwanted;
}

static enum stream_status read_body(struct stream *stream, void *buffer, size_t size, size_t *count)
{
    struct http_message *message = message_of(stream);
    if (!is_readable(&stream->pollable, NULL))
        message_drive(message);
    *count = body_take(message, buffer, size);
    return *count ? STREAM_OK : message->is_unwanted ? STREAM_CLOSED : status_of(message);
}

static void stop_reading(struct stream *stream)
{
    body_discard(message_of(stream));
}

bool body_holds_up_writer(const struct http_message *message)
{
    return message->state == BODY_OPEN &&
           (message->is_flushing || body_pending_bytes(message) >= BODY_WINDOW_BYTES);
}

static bool is_writable(struct pollable *pollable, struct wait_set *set)
{
    (void)set;
    return !body_holds_up_writer(message_of(pollable));
}

static enum stream_status check_room(struct stream *stream, size_t *room)
{
    const struct http_message *message = message_of(stream);
    if (body_holds_up_writer(message))
        message_drive(message);
    *room = body_holds_up_writer(message) ? 0 : BODY_WINDOW_BYTES;
    return status_of(message);
}

static enum stream_status write_body(struct stream *stream, const void *bytes, size_t size)
{
    if (message_of(stream)->state != BODY_OPEN)
        return status_of(message_of(stream));
    body_put(message_of(stream), bytes, size);
    return status_of(message_of(stream));
}

/* Until the message is sent, nothing could end a flush. */
static enum stream_status flush_body(struct stream *stream)
{
    struct http_message *message = message_of(stream);
    message->is_flushing = message->is_sent && body_pending_bytes(message) > 0;
    message_drive(message);
    return status_of(message);
}

static const struct stream_class input_class = {
    .pollable = {.is_ready = is_readable, .free = message_free},
    .read = read_body,
    .drop = stop_reading,
};

static const struct stream_class output_class = {
    .pollable = {.is_ready = is_writable, .free = message_free},
    .check_write = check_room,
    .write = write_body,
    .flush = flush_body,
};

struct stream *message_input_stream(struct http_message *message)
{
    return &message_retain(message)->stream;
}

struct stream *message_output_stream(struct http_message *message)
{
    message->stream.pollable.class = &output_class.pollable;
    return &message_retain(message)->stream;
}

void message_send(struct http_message *message)
{
    message->is_sent = true;
    if (!message->is_body_taken)
        body_finish(message);
}

struct http_message *message_new(struct http_fields *headers)
{
    struct http_message *message = headers ? malloc(sizeof *message) : NULL;
    if (!message) {
        fields_release(headers);
        return NULL;
    }
    headers->is_immutable = true;
    *message = (struct http_message){
        .stream = stream_of(&input_class), .headers = headers, .declared_length = UNKNOWN_LENGTH};
    return message;
}
