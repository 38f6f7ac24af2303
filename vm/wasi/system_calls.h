/*
 * The system calls that every version of WASI makes in the same way. Each function returns 0 or an
 * error number. One that takes a store goes on after a signal, unless that store was interrupted,
 * and then gives EINTR.
 */
#ifndef VM_WASI_SYSTEM_CALLS_H
#define VM_WASI_SYSTEM_CALLS_H

#include <errno.h>
#include <poll.h>
#include <sys/types.h>
#include <tapvm/tapvm.h>

#define NO_DEADLINE UINT64_MAX

/* The error number of a system call that returned `result`. */
static inline int errno_of(int64_t result)
{
    return result < 0 ? errno : 0;
}

/* Whether to repeat a system call that gave `error`: a signal came, but not to end the guest. */
static inline bool should_retry(const tapvm_store *store, int error)
{
    return error == EINTR && !tapvm_store_is_interrupted(store);
}

/* Waits for an event, or until a time of the monotonic clock. */
int poll_until(const tapvm_store *store, struct pollfd *polled, size_t count, uint64_t deadline_ns);

int fill_with_random(const tapvm_store *store, void *buffer, size_t size);

/* `advice` is WASI's number. */
int advise_on_file(int host, off_t offset, off_t size, uint32_t advice);

/* For a socket of any protocol. */
void send_without_delay(int socket);

#endif
