/* One read or write of a list of buffers, on any kind of descriptor. */
#ifndef VM_WASI_TRANSFER_H
#define VM_WASI_TRANSFER_H

#include "vm/wasi/context.h"
#include "vm/wasi/system_calls.h"

#include <sys/socket.h>

#define CURRENT_POSITION ((off_t)-1)

struct transfer {
    const struct wasi_descriptor *descriptor;
    struct msghdr message; /* what is still to be moved */
    size_t left_bytes;
    off_t offset;
    short direction; /* POLLIN or POLLOUT */
    bool waits;      /* or else gives EAGAIN */
    bool appends;    /* even without FDFLAG_APPEND */
    bool is_socket_call;
    int socket_flags;
};

/*
 * Returns 0 or an error number. As on Linux, an error that follows some progress is left for the
 * next call to find.
 */
int transfer_run(const tapvm_wasi *wasi, const tapvm_store *store, struct transfer *transfer,
                 size_t *moved);

/* Decides what follows an attempt that failed with errno: 0 to try again, or the guest's error. */
int transfer_recover(const tapvm_store *store, int host, short direction, bool waits);

#endif
