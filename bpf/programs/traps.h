/* Layouts that `tapstat traps` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_TRAPS_H
#define BPF_PROGRAMS_TRAPS_H

#include "bpf/programs/common.h"

#include <tapvm/usdt.h>

#define MAX_LAST_CALLS TAPVM_USDT_MAX_PLACES

struct traps_settings {
    __u32 last; /* calls to keep for each thread */
};

#define MAX_IMPORTS 16384

struct import_names {
    char name[64], module[64];
};

struct past_call {
    __u64 end_ns, duration_ns;
    __u64 function_id; /* a host call's caller */
    __s64 result;      /* only for a host call */
    __u32 depth;       /* 0 for a host call */
    __u32 unwound;
    __u64 import; /* a host call's key in the map `imports` */
};

struct ended_stack {
    struct tapvm_usdt_capture capture;
    struct tapvm_usdt_place places[TAPVM_USDT_MAX_PLACES];
};

struct ended_guest {
    struct process_key process;
    __u64 time_ns;
    __u64 module, cause, message; /* NAME_TEXT */
    __s64 code;
    __u32 thread;
    __u32 is_throw; /* then it has no cause, and the guest may go on */
    struct ended_stack stack;
    __u64 call_count;         /* so far. Call N, from 0, is at N % settings.last */
    struct past_call calls[]; /* settings.last of them */
};

#endif
