/* Layouts that `tapstat top` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_TOP_H
#define BPF_PROGRAMS_TOP_H

#include "bpf/programs/common.h"

struct top_key {
    struct process_key process;
    __u64 function_id;
};

struct top_counts {
    __u64 calls, instructions;
    __u64 compiled_instructions; /* a part of `instructions` */
};

#endif
