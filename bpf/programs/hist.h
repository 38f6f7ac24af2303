/* Layouts that `hist` and `annotate` share with their eBPF programs. */
#ifndef BPF_PROGRAMS_HIST_H
#define BPF_PROGRAMS_HIST_H

#include "bpf/programs/common.h"

/* What the groups and filters need. The rest stays 0 in every key, so that the map stays small. */
struct hist_needs {
    __u8 function, module, source, language, thread, tier, blocks, labels;
};

struct hist_key {
    struct process_key process;
    __u64 function_id; /* the index is 0 when only the module is needed */
    __u64 opcode;      /* a NAME_OPCODE */
    __u32 thread, tier;
    __u32 offset, instructions; /* of a block */
    struct label_ids labels;
};

#endif
