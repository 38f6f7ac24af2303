/* Layouts that `tapstat memory` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_MEMORY_H
#define BPF_PROGRAMS_MEMORY_H

#include "bpf/programs/common.h"
#include "bpf/programs/log2.h"

#include <tapvm/usdt.h>

struct memory_key {
    struct process_key process;
    __u64 id; /* a module's, or a hash of a stack */
};

struct module_size {
    __u64 memory_bytes, limit_bytes, code_bytes, instances;
};

struct growth_counts {
    __u64 grown_bytes;
    __u64 grows; /* those granted */
    __u64 refused;
};

struct growth {
    struct growth_counts counts;
    __u64 frame_count; /* 0 if the frames could not be read */
    struct growth_frame {
        __u64 function_id;
        __u64 file; /* a NAME_TEXT, which is empty when unknown */
        __u32 line, offset;
    } frames[TAPVM_USDT_MAX_FRAMES];
};

struct heap_size {
    __u64 heap_bytes, live_bytes, limit_bytes;
};

struct collections {
    struct log2_histogram pauses;
    __u64 freed_bytes;
};

/* The first two are estimates. */
struct allocation_counts {
    __u64 bytes, objects, samples;
};

/* A function that calls itself takes only one, or each path through a tree would be a stack. */
#define ALLOCATION_FRAMES 8

struct allocation {
    struct allocation_counts counts;
    __u64 module, type; /* each a NAME_TEXT */
    __u64 frame_count;
    struct growth_frame frames[ALLOCATION_FRAMES];
};

#endif
