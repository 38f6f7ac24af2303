/*
 * One call from a guest. A function takes its arguments in order, and each take checks what it
 * returns. The first fault stays in `error`, which the function tests once, before it acts.
 * Another of the guest's threads may write its memory meanwhile, so what is checked is a copy.
 */
#ifndef VM_WASI_PREVIEW1_WASI_CALL_H
#define VM_WASI_PREVIEW1_WASI_CALL_H

#include "vm/wasi/context.h"
#include "vm/wasi/preview1/host_mapping.h"
#include "vm/wasi/system_calls.h"

#include <limits.h>
#include <sys/uio.h>

/* For the two directories of a rename. */
#define MOST_CALL_DESCRIPTORS 2
/* As many as a call can have without allocating. */
#define FEW_BUFFERS 4

struct wasi_call {
    tapvm_wasi *wasi;
    const tapvm_store *store;
    uint8_t *memory;
    size_t memory_size;
    const tapvm_value *next_argument;
    int error;
    bool is_preview0; /* through "wasi_unstable" */

    /* What it holds until call_end. */
    struct wasi_descriptor *descriptors[MOST_CALL_DESCRIPTORS];
    uint32_t descriptor_count;
    uint32_t reserved_number; /* or 0 */
    struct iovec *many_buffers, few_buffers[FEW_BUFFERS];
};

void call_end(struct wasi_call *call);

/* Reserves a number for what the call will open, and then gives that its place and `*number`. */
void call_reserve_descriptor(struct wasi_call *call);
int call_put_descriptor(struct wasi_call *call, struct wasi_descriptor opened, guest_u32 *number);

/* Keeps the first error. */
void call_fail(struct wasi_call *call, int error);

/* Guest memory, or NULL with EFAULT. */
void *call_memory(struct wasi_call *call, uint32_t address, uint64_t size);

/* NULL with an error unless it is open and has all of `rights`. */
struct wasi_descriptor *call_descriptor(struct wasi_call *call, uint32_t number, uint64_t rights);

static inline uint32_t take_u32(struct wasi_call *call)
{
    return (uint32_t)call->next_argument++->i32;
}

static inline uint64_t take_u64(struct wasi_call *call)
{
    return (uint64_t)call->next_argument++->i64;
}

static inline void *take_pointer(struct wasi_call *call, size_t size)
{
    return call_memory(call, take_u32(call), size);
}

static inline struct wasi_descriptor *take_descriptor(struct wasi_call *call, uint64_t rights)
{
    return call_descriptor(call, take_u32(call), rights);
}

uint32_t take_flags(struct wasi_call *call, uint32_t known);

/* A position or a length in a file. */
off_t take_offset(struct wasi_call *call);

/* These take two arguments: an address and a count. */
struct iovec take_buffer(struct wasi_call *call);
void take_path(struct wasi_call *call, char path[PATH_MAX]);
/* The list is the call's own copy. Returns its length. */
size_t take_buffers(struct wasi_call *call, struct iovec **buffers);

/* Takes three: the times of access and modification, and the flags that say which to set. */
void take_times(struct wasi_call *call, struct timespec times[2]);

/* The place for a filestat, whose layout depends on the version of WASI. */
void *take_filestat(struct wasi_call *call);
void call_put_filestat(const struct wasi_call *call, const struct stat *host, void *result);

#endif
