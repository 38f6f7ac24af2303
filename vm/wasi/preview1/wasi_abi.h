/*
 * The constants and memory layouts of WASI preview 1.
 * https://github.com/WebAssembly/WASI/blob/wasi-0.1/preview1/docs.md
 */
#ifndef VM_WASI_PREVIEW1_WASI_ABI_H
#define VM_WASI_PREVIEW1_WASI_ABI_H

#include "vm/wasi/rights.h"

#include <stdint.h>

/* What lies in guest memory may have any alignment, and may overlap anything else there. */
#define IN_GUEST_MEMORY __attribute__((packed, may_alias))
typedef uint16_t guest_u16 __attribute__((aligned(1), may_alias));
typedef uint32_t guest_u32 __attribute__((aligned(1), may_alias));
typedef uint64_t guest_u64 __attribute__((aligned(1), may_alias));

enum {
    FILETYPE_UNKNOWN,
    FILETYPE_BLOCK_DEVICE,
    FILETYPE_CHARACTER_DEVICE,
    FILETYPE_DIRECTORY,
    FILETYPE_REGULAR_FILE,
    FILETYPE_SOCKET_DGRAM,
    FILETYPE_SOCKET_STREAM,
    FILETYPE_SYMBOLIC_LINK,
};

enum {
    OFLAG_CREAT = 1 << 0,
    OFLAG_DIRECTORY = 1 << 1,
    OFLAG_EXCL = 1 << 2,
    OFLAG_TRUNC = 1 << 3,
    OFLAGS_ALL = (1 << 4) - 1,
};

enum {
    TIME_SET = 1 << 0,
    TIME_NOW = 1 << 1,
    /* The flags of set_times hold one such pair for the access time, then one for modification. */
    TIME_FLAG_BITS = 2,
    TIME_FLAGS_ALL = (1 << 4) - 1,
};

enum {
    LOOKUP_SYMLINK_FOLLOW = 1 << 0,
};

enum {
    RECV_PEEK = 1 << 0,
    RECV_WAITALL = 1 << 1,
    RECV_DATA_TRUNCATED = 1 << 0,
};

enum {
    SHUTDOWN_READ = 1 << 0,
    SHUTDOWN_WRITE = 1 << 1,
};

enum {
    WASI_CLOCK_REALTIME,
    WASI_CLOCK_MONOTONIC,
    WASI_CLOCK_PROCESS_CPUTIME,
    WASI_CLOCK_THREAD_CPUTIME,
};

enum {
    EVENT_CLOCK,
    EVENT_FD_READ,
    EVENT_FD_WRITE,
};

enum {
    SUBSCRIPTION_ABSOLUTE_TIME = 1 << 0,
    EVENT_HANGUP = 1 << 0,
};

struct IN_GUEST_MEMORY wasi_iovec {
    uint32_t address;
    uint32_t size;
};

struct IN_GUEST_MEMORY wasi_prestat {
    uint32_t tag; /* 0, a directory, is the only kind */
    uint32_t name_size;
};

struct IN_GUEST_MEMORY wasi_fdstat {
    uint8_t filetype;
    uint8_t padding1;
    uint16_t flags;
    uint8_t padding2[4];
    uint64_t rights;
    uint64_t inherited_rights;
};

struct IN_GUEST_MEMORY wasi_filestat {
    uint64_t device;
    uint64_t inode;
    uint8_t filetype;
    uint8_t padding[7];
    uint64_t links;
    uint64_t size;
    uint64_t accessed_ns;
    uint64_t modified_ns;
    uint64_t changed_ns;
};

/* The name follows, without a NUL. */
struct IN_GUEST_MEMORY wasi_dirent {
    uint64_t next_cookie;
    uint64_t inode;
    uint32_t name_size;
    uint8_t filetype;
    uint8_t padding[3];
};

struct IN_GUEST_MEMORY wasi_subscription {
    uint64_t userdata;
    uint8_t type;
    uint8_t padding1[7];
    uint32_t subject; /* a clock or a descriptor; what follows is for clocks */
    uint8_t padding2[4];
    uint64_t timeout_ns;
    uint64_t precision_ns;
    uint16_t flags;
    uint8_t padding3[6];
};

struct IN_GUEST_MEMORY wasi_event {
    uint64_t userdata;
    uint16_t error;
    uint8_t type;
    uint8_t padding1[5];
    uint64_t available_bytes;
    uint16_t flags;
    uint8_t padding2[6];
};

_Static_assert(sizeof(struct wasi_fdstat) == 24 && sizeof(struct wasi_filestat) == 64 &&
                   sizeof(struct wasi_dirent) == 24 && sizeof(struct wasi_subscription) == 48 &&
                   sizeof(struct wasi_event) == 32,
               "the sizes that the specification gives");

/*
 * Preview 0, which modules import as "wasi_unstable", differs in these, and has no sock_accept.
 * https://github.com/WebAssembly/WASI/tree/wasi-0.1/preview0/witx
 */
enum {
    PREVIEW0_WHENCE_CUR,
    PREVIEW0_WHENCE_END,
    PREVIEW0_WHENCE_SET,
};

struct IN_GUEST_MEMORY preview0_filestat {
    uint64_t device;
    uint64_t inode;
    uint8_t filetype;
    uint8_t padding[3];
    uint32_t links;
    uint64_t size;
    uint64_t accessed_ns;
    uint64_t modified_ns;
    uint64_t changed_ns;
};

struct IN_GUEST_MEMORY preview0_subscription {
    uint64_t userdata;
    uint8_t type;
    uint8_t padding1[7];
    uint32_t descriptor; /* for a clock, this and the padding hold an identifier that has no use */
    uint8_t padding2[4];
    uint32_t clock;
    uint8_t padding3[4];
    uint64_t timeout_ns;
    uint64_t precision_ns;
    uint16_t flags;
    uint8_t padding4[6];
};

_Static_assert(sizeof(struct preview0_filestat) == 56 && sizeof(struct preview0_subscription) == 56,
               "the sizes that the specification gives");

#endif
