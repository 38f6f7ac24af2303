/* Layouts that `tapstat calls`, `hostcalls` and `requests` share with their eBPF programs. */
#ifndef BPF_PROGRAMS_CALLS_H
#define BPF_PROGRAMS_CALLS_H

#include "bpf/programs/captures.h"
#include "bpf/programs/common.h"
#include "bpf/programs/log2.h"

#include <stdbool.h>
#include <tapvm/wasi_errno.h>

#define WASI_MODULE "wasi_snapshot_preview1"
#define OLD_WASI_MODULE "wasi_unstable"

/* A call's error is a WASI error number below this, or else this. */
#define UNNAMED_ERROR 127

struct calls_settings {
    __u64 min_ns;
    __u8 streams;    /* calls of at least min_ns, and then nothing is summed */
    __u8 has_groups; /* sums are by --key or --stack too */
    __u8 needs_thread, needs_caller, needs_module;
};

/* What is not needed stays 0, so that the map stays small. */
struct call_key {
    struct process_key process;
    __u64 function_id;           /* a host call's caller; its index is 0 for needs_module alone */
    __u64 import, import_module; /* NAME_TEXT; only for a host call */
    __u64 group;                 /* from capture_group_id */
    __u32 thread;
    __u32 error;
};

struct group_latency {
    struct log2_histogram latency;
    struct capture_group group;
};

/* In a stream, a capture may follow it. */
struct call {
    struct call_key key;
    __u64 end_ns, duration_ns;
    __u64 depth;  /* only for a guest function */
    __s64 result; /* only for a host call */
};

struct requests_settings {
    __u64 min_ns; /* unless 0, requests of at least this long are streamed, and none is summed */
};

/* No text is sent as a name, since clients choose paths and there is no end to them. */
struct route_key {
    struct process_key process;
    __u64 module; /* NAME_TEXT */
    __u64 route_id;
};

struct request_sums {
    struct log2_histogram latency;
    __u64 errors;
    __u64 by_class[6]; /* by the first digit of the status; 0 for none, or for one past 599 */
    __u64 counted, instructions, most_instructions; /* of those whose instructions are known */
};

struct route_sums {
    struct request_sums sums;
    char method[TAPVM_USDT_METHOD_SIZE], path[TAPVM_USDT_PATH_SIZE];
    __u64 is_path_cut;
};

struct slow_request {
    struct process_key process;
    __u64 module, end_ns, thread;
    struct tapvm_usdt_request detail;
};

static inline __attribute__((always_inline)) bool is_error_status(__u64 status)
{
    return status == 0 || status >= 500;
}

#endif
