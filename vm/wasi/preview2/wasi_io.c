/* wasi:io: errors, polling, and all that the kinds of stream have in common. */
#include "vm/wasi/preview2/interfaces.h"

#include "probes/base/error.h"

#include <inttypes.h>
#include <sys/param.h>

tapvm_error *guest_failure(int error)
{
    if (error == EINTR)
        return tapvm_error_new(TAPVM_ERROR_KILLED, "interrupted");
    errno = error;
    return error == ENOMEM ? error_out_of_memory() : error_from_errno("WASI cannot go on");
}

static void error_drop(void *context, void *error)
{
    (void)context;
    free(error);
}

static tapvm_error *error_to_debug_string(struct component_call *call, const struct wit_value *in)
{
    const struct stream_error *error = in[0].object;
    return call_return(call, wit_string(error->text ?: "unknown error"));
}

const struct host_interface wasi_io_error_interface = {
    .name = "wasi:io/error@0.2",
    .resources = HOST_RESOURCES({"error", error_drop}),
    .methods = HOST_METHODS({"[method]error.to-debug-string", "-> string", error_to_debug_string}),
};

void pollable_drop(void *context, void *pollable)
{
    (void)context;
    pollable_release(pollable);
}

tapvm_error *pollable_subscribe(struct component_call *call, const struct wit_value *in)
{
    return return_object(call, pollable_retain(in[0].object));
}

static tapvm_error *poll_ready(struct component_call *call, const struct wit_value *in)
{
    struct pollable *pollable = in[0].object;
    bool ready;
    int error = pollables_poll(call->context, &pollable, 1, false, &ready);
    return error ? guest_failure(error) : call_return(call, WIT_NUMBER(ready));
}

static tapvm_error *poll_block(struct component_call *call, const struct wit_value *in)
{
    int error = pollable_block(call->context, in[0].object);
    return error ? guest_failure(error) : NULL;
}

static tapvm_error *poll_list(struct component_call *call, const struct wit_value *in)
{
    uint32_t count = in[0].size;
    if (count == 0)
        return guest_trap("poll of an empty list, which would never return");
    struct pollable **pollables = (struct pollable **)call_allocate(call, count, sizeof(void *));
    uint32_t *indices = call_allocate(call, count, sizeof *indices);
    bool *ready = call_allocate(call, count, sizeof *ready);
    if (!pollables || !indices || !ready)
        return guest_trap("poll of too many pollables: %" PRIu32, count);
    for (uint32_t i = 0; i < count; i++)
        pollables[i] = in[0].items[i].object;
    int error = pollables_poll(call->context, pollables, count, true, ready);
    if (error)
        return guest_failure(error);
    uint32_t ready_count = 0;
    for (uint32_t i = 0; i < count; i++)
        if (ready[i])
            indices[ready_count++] = i;
    return call_return(call, WIT_DATA(indices, ready_count));
}

const struct host_interface wasi_io_poll_interface = {
    .name = "wasi:io/poll@0.2",
    .resources = HOST_RESOURCES({"pollable", pollable_drop}),
    .methods = HOST_METHODS({"[method]pollable.ready", "-> bool", poll_ready},
                            {"[method]pollable.block", "", poll_block},
                            {"poll", "list<borrow<pollable>> -> list<u32>", poll_list}),
};

/* One call on streams. Once a step has failed, the later ones do nothing. */
struct operation {
    struct component_call *call;
    enum stream_status status;
    const struct stream *culprit; /* of `status` */
    int fatal_error;              /* ends the guest */
};

static const struct stream_class *class_of(const struct stream *stream)
{
    return (const struct stream_class *)stream->pollable.class;
}

static bool is_going(const struct operation *operation)
{
    return operation->status == STREAM_OK && !operation->fatal_error;
}

/* Returns whether the operation goes on. */
static bool note(struct operation *operation, struct stream *stream, enum stream_status status)
{
    if (status != STREAM_OK) {
        operation->status = status;
        operation->culprit = stream;
        stream->is_closed = true;
    }
    if (tapvm_store_is_interrupted(operation->call->store))
        operation->fatal_error = EINTR;
    return is_going(operation);
}

static bool may_use(struct operation *operation, struct stream *stream)
{
    return is_going(operation) &&
           note(operation, stream, stream->is_closed ? STREAM_CLOSED : STREAM_OK);
}

static bool await(struct operation *operation, struct stream *stream)
{
    operation->fatal_error = pollable_block(operation->call->context, &stream->pollable);
    return is_going(operation);
}

/* `success` is the call's whole result if all went well. */
static tapvm_error *finish(const struct operation *operation, struct wit_value success)
{
    enum {
        LAST_OPERATION_FAILED,
        CLOSED
    };
    if (operation->fatal_error)
        return guest_failure(operation->fatal_error);
    if (operation->status == STREAM_OK)
        return call_return(operation->call, success);
    if (operation->status == STREAM_CLOSED)
        return call_return(operation->call, WIT_ERR(WIT_ENUM(CLOSED)));
    struct stream_error *error = malloc(sizeof *error);
    if (!error)
        return error_out_of_memory();
    *error = operation->culprit->error;
    return call_return(operation->call,
                       WIT_ERR(WIT_CASE(LAST_OPERATION_FAILED, WIT_OBJECT(error))));
}

/* Gives a list of bytes, which lasts until the guest's next read. */
static struct wit_value take(struct operation *operation, struct stream *stream, uint64_t size,
                             bool blocks)
{
    size_t count = 0;
    void *buffer = wasi_guest_buffer(operation->call->context, &size);
    if (!buffer)
        operation->fatal_error = ENOMEM;
    if (!may_use(operation, stream) || size == 0)
        return WIT_DATA(buffer, 0);
    while (note(operation, stream, class_of(stream)->read(stream, buffer, size, &count)))
        if (count || !blocks || !await(operation, stream))
            break;
    return WIT_DATA(buffer, count);
}

static size_t find_room(struct operation *operation, struct stream *stream, bool blocks)
{
    size_t room = 0;
    if (may_use(operation, stream))
        while (note(operation, stream, class_of(stream)->check_write(stream, &room)))
            if (room || !blocks || !await(operation, stream))
                break;
    stream->permitted_bytes = is_going(operation) ? room : 0;
    return stream->permitted_bytes;
}

/* NULL `bytes` are zeros. Returns how many it wrote, which for those may be fewer. */
static size_t put(struct operation *operation, struct stream *stream, const void *bytes,
                  uint64_t size)
{
    if (!may_use(operation, stream) || size == 0)
        return 0;
    if (!bytes) {
        void *zeros = wasi_guest_buffer(operation->call->context, &size);
        if (!zeros) {
            operation->fatal_error = ENOMEM;
            return 0;
        }
        bytes = memset(zeros, 0, size);
    }
    stream->permitted_bytes -= size;
    note(operation, stream, class_of(stream)->write(stream, bytes, size));
    return size;
}

static void flush(struct operation *operation, struct stream *stream, bool blocks)
{
    if (may_use(operation, stream) && class_of(stream)->flush)
        note(operation, stream, class_of(stream)->flush(stream));
    if (blocks)
        find_room(operation, stream, true);
}

static tapvm_error *read_bytes(struct component_call *call, const struct wit_value *in, bool blocks)
{
    struct operation operation = {.call = call};
    struct wit_value bytes = take(&operation, in[0].object, in[1].number, blocks);
    return finish(&operation, WIT_OK(bytes));
}

static tapvm_error *skip_bytes(struct component_call *call, const struct wit_value *in, bool blocks)
{
    struct operation operation = {.call = call};
    struct wit_value bytes = take(&operation, in[0].object, in[1].number, blocks);
    return finish(&operation, WIT_OK(WIT_NUMBER(bytes.size)));
}

static tapvm_error *check_write(struct component_call *call, const struct wit_value *in)
{
    struct operation operation = {.call = call};
    size_t room = find_room(&operation, in[0].object, false);
    return finish(&operation, WIT_OK(WIT_NUMBER(room)));
}

static tapvm_error *write_all(struct component_call *call, struct stream *stream, const char *bytes,
                              uint64_t size, bool blocks)
{
    struct operation operation = {.call = call};
    /* Some guests write without asking first, which does no harm while there is room. */
    if (!blocks && size > stream->permitted_bytes && size > find_room(&operation, stream, false) &&
        is_going(&operation))
        return guest_trap("a write of %" PRIu64 " bytes, where check-write permits %zu", size,
                          stream->permitted_bytes);
    for (uint64_t done = 0; may_use(&operation, stream) && done < size;) {
        size_t room = blocks ? find_room(&operation, stream, true) : stream->permitted_bytes;
        done += put(&operation, stream, bytes ? bytes + done : NULL, MIN(room, size - done));
    }
    if (blocks)
        flush(&operation, stream, true);
    return finish(&operation, WIT_OK_EMPTY);
}

static tapvm_error *write_bytes(struct component_call *call, const struct wit_value *in,
                                bool blocks)
{
    return write_all(call, in[0].object, in[1].data, in[1].size, blocks);
}

static tapvm_error *write_zeros(struct component_call *call, const struct wit_value *in,
                                bool blocks)
{
    return write_all(call, in[0].object, NULL, in[1].number, blocks);
}

static tapvm_error *flush_bytes(struct component_call *call, const struct wit_value *in,
                                bool blocks)
{
    struct operation operation = {.call = call};
    flush(&operation, in[0].object, blocks);
    return finish(&operation, WIT_OK_EMPTY);
}

static tapvm_error *splice_bytes(struct component_call *call, const struct wit_value *in,
                                 bool blocks)
{
    struct operation operation = {.call = call};
    size_t room = find_room(&operation, in[0].object, blocks);
    struct wit_value bytes = take(&operation, in[1].object, MIN(room, in[2].number), blocks);
    put(&operation, in[0].object, bytes.data, bytes.size);
    return finish(&operation, WIT_OK(WIT_NUMBER(bytes.size)));
}

/* Defines NAME_now and NAME_blocking. */
#define BOTH_WAYS(name)                                                                            \
    static tapvm_error *name##_now(struct component_call *call, const struct wit_value *in)        \
    {                                                                                              \
        return name(call, in, false);                                                              \
    }                                                                                              \
    static tapvm_error *name##_blocking(struct component_call *call, const struct wit_value *in)   \
    {                                                                                              \
        return name(call, in, true);                                                               \
    }

BOTH_WAYS(read_bytes)
BOTH_WAYS(skip_bytes)
BOTH_WAYS(write_bytes)
BOTH_WAYS(write_zeros)
BOTH_WAYS(flush_bytes)
BOTH_WAYS(splice_bytes)

static void stream_drop(void *context, void *object)
{
    (void)context;
    struct stream *stream = object;
    if (class_of(stream)->drop)
        class_of(stream)->drop(stream);
    pollable_release(&stream->pollable);
}

#define INPUT(name) "[method]input-stream." name
#define OUTPUT(name) "[method]output-stream." name
#define GIVES(type) " -> result<" type ", stream-error>"

const struct host_interface wasi_io_streams_interface = {
    .name = "wasi:io/streams@0.2",
    .types = "variant stream-error { last-operation-failed(error), closed }",
    .resources = HOST_RESOURCES({"input-stream", stream_drop}, {"output-stream", stream_drop}),
    .methods = HOST_METHODS(
        {INPUT("read"), "u64" GIVES("list<u8>"), read_bytes_now},
        {INPUT("blocking-read"), "u64" GIVES("list<u8>"), read_bytes_blocking},
        {INPUT("skip"), "u64" GIVES("u64"), skip_bytes_now},
        {INPUT("blocking-skip"), "u64" GIVES("u64"), skip_bytes_blocking},
        {INPUT("subscribe"), "-> pollable", pollable_subscribe},
        {OUTPUT("check-write"), GIVES("u64"), check_write},
        {OUTPUT("write"), "list<u8>" GIVES("_"), write_bytes_now},
        {OUTPUT("blocking-write-and-flush"), "list<u8>" GIVES("_"), write_bytes_blocking},
        {OUTPUT("flush"), GIVES("_"), flush_bytes_now},
        {OUTPUT("blocking-flush"), GIVES("_"), flush_bytes_blocking},
        {OUTPUT("subscribe"), "-> pollable", pollable_subscribe},
        {OUTPUT("write-zeroes"), "u64" GIVES("_"), write_zeros_now},
        {OUTPUT("blocking-write-zeroes-and-flush"), "u64" GIVES("_"), write_zeros_blocking},
        {OUTPUT("splice"), "borrow<input-stream>, u64" GIVES("u64"), splice_bytes_now},
        {OUTPUT("blocking-splice"), "borrow<input-stream>, u64" GIVES("u64"),
         splice_bytes_blocking}),
};
