/* A file as one guest holds it, and the streams on it. Only the guest's thread uses them. */
#ifndef VM_WASI_PREVIEW2_OPEN_FILE_H
#define VM_WASI_PREVIEW2_OPEN_FILE_H

#include "vm/wasi/preview2/io_stream.h"
#include "vm/wasi/transfer.h"

/* The object of a `descriptor`. Each stream on it has a reference too. */
struct open_file {
    struct wasi_guest *guest;
    struct wasi_descriptor *descriptor; /* a reference */
    uint32_t references;
    bool is_counted; /* the guest opened it */
};

/* Takes the reference to `descriptor`. NULL if that is NULL, or without memory. */
struct open_file *open_file_new(struct wasi_guest *guest, struct wasi_descriptor *descriptor,
                                bool is_counted);
/* Accepts NULL. */
void open_file_release(struct open_file *file);

/* These return 0 or an error number. */
int open_file_move(const struct open_file *file, struct transfer transfer, const void *bytes,
                   size_t size, size_t *moved);
int open_file_set_size(const struct open_file *file, off_t size);

/*
 * A stream that starts as `how` says: with a direction, and an offset or appending. Without a file
 * it is closed from the start. NULL without memory.
 */
struct stream *file_stream_new(struct open_file *file, struct transfer how);

#endif
