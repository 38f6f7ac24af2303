/*
 * Files and their streams. A write goes straight to the kernel and waits there if it must, as for a
 * full pipe. So nothing is ever left to flush, and the guest's output and errors keep their order.
 */
#include "vm/wasi/preview2/open_file.h"

#include "vm/wasi/signals.h"

#include <sys/stat.h>
#include <unistd.h>

#define WRITE_ROOM_BYTES ((size_t)1 << 20)

struct open_file *open_file_new(struct wasi_guest *guest, struct wasi_descriptor *descriptor,
                                bool is_counted)
{
    struct open_file *file = descriptor ? malloc(sizeof *file) : NULL;
    if (!file) {
        descriptor_release(descriptor);
        return NULL;
    }
    *file = (struct open_file){
        .guest = guest, .descriptor = descriptor, .references = 1, .is_counted = is_counted};
    guest->descriptor_count += is_counted;
    return file;
}

void open_file_release(struct open_file *file)
{
    if (!file || --file->references)
        return;
    file->guest->descriptor_count -= file->is_counted;
    descriptor_release(file->descriptor);
    free(file);
}

int open_file_move(const struct open_file *file, struct transfer transfer, const void *bytes,
                   size_t size, size_t *moved)
{
    const struct wasi_guest *guest = file->guest;
    transfer.descriptor = file->descriptor;
    transfer.message =
        (struct msghdr){.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    transfer.left_bytes = size;
    transfer.waits = transfer.direction == POLLOUT;
    if (!guest->wasi->has_file_size_limit)
        return transfer_run(guest->wasi, guest->store, &transfer, moved);
    sigset_t previous = signal_hold(SIGXFSZ);
    int error = transfer_run(guest->wasi, guest->store, &transfer, moved);
    signal_release(SIGXFSZ, error == EFBIG, &previous);
    return error;
}

int open_file_set_size(const struct open_file *file, off_t size)
{
    sigset_t previous = signal_hold(SIGXFSZ);
    int error = errno_of(ftruncate(file->descriptor->host, size));
    signal_release(SIGXFSZ, error == EFBIG, &previous);
    return error;
}

struct file_stream {
    struct stream stream;
    struct open_file *file; /* a reference, or NULL */
    struct transfer how;
};

static bool is_stored(const struct open_file *file)
{
    return S_ISREG(file->descriptor->mode) || S_ISBLK(file->descriptor->mode);
}

static bool is_ready(struct pollable *pollable, struct wait_set *set)
{
    const struct file_stream *self = (struct file_stream *)pollable;
    return self->stream.is_closed || self->how.direction == POLLOUT || is_stored(self->file) ||
           wait_for_descriptor(set, self->file->descriptor->host, POLLIN);
}

static void free_stream(struct pollable *pollable)
{
    open_file_release(((struct file_stream *)pollable)->file);
    free(pollable);
}

static enum stream_status move(struct file_stream *self, const void *bytes, size_t size,
                               size_t *moved)
{
    int error = open_file_move(self->file, self->how, bytes, size, moved);
    if (self->how.offset != CURRENT_POSITION)
        self->how.offset += (off_t)*moved;
    if (error == EAGAIN)
        return STREAM_OK;
    if (!error)
        return *moved ? STREAM_OK : STREAM_CLOSED;
    self->stream.error = (struct stream_error){
        .origin = STREAM_ERROR_FILE, .code = error, .text = strerrordesc_np(error)};
    return STREAM_FAILED;
}

static enum stream_status read_file(struct stream *stream, void *buffer, size_t size, size_t *count)
{
    return move((struct file_stream *)stream, buffer, size, count);
}

static enum stream_status check_write(struct stream *stream, size_t *room)
{
    (void)stream;
    *room = WRITE_ROOM_BYTES;
    return STREAM_OK;
}

static enum stream_status write_file(struct stream *stream, const void *bytes, size_t size)
{
    struct file_stream *self = (struct file_stream *)stream;
    enum stream_status status = STREAM_OK;
    for (size_t done = 0, moved = 0; status == STREAM_OK && done < size; done += moved) {
        if (tapvm_store_is_interrupted(self->file->guest->store))
            return STREAM_CLOSED;
        status = move(self, (const char *)bytes + done, size - done, &moved);
    }
    return status;
}

struct stream *file_stream_new(struct open_file *file, struct transfer how)
{
    static const struct stream_class class = {
        .pollable = {.is_ready = is_ready, .free = free_stream},
        .read = read_file,
        .check_write = check_write,
        .write = write_file,
    };
    struct file_stream *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (struct file_stream){.stream = stream_of(&class), .file = file, .how = how};
    self->stream.is_closed = !file;
    if (file)
        file->references++;
    if (file && !is_stored(file))
        self->how.offset = CURRENT_POSITION;
    return &self->stream;
}
