/* Layouts that `tapstat memory` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_MEMORY_H
#define BPF_PROGRAMS_MEMORY_H

#include "bpf/programs/common.h"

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

#endif
