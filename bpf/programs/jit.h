/* Layouts that `tapstat jit` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_JIT_H
#define BPF_PROGRAMS_JIT_H

#include "bpf/programs/common.h"

/* In the order of tapvm_compilation_event. */
enum jit_event {
    JIT_QUEUED,
    JIT_UNQUEUED,
    JIT_START,
    JIT_DONE,
    JIT_FAILED,
    JIT_DEOPT,
    JIT_INVALIDATED,
    JIT_EVENT_COUNT,
};

enum jit_measure {
    JIT_COMPILE_TIME,
    JIT_QUEUE_WAIT,
    JIT_CODE_SIZE,
    JIT_MEASURE_COUNT,
};

struct jit_needs {
    __u8 stream, summary;
    __u8 function; /* in the summary's keys, for the filters */
};

/* Members that do not belong to the event are 0. */
struct jit_record {
    struct process_key process;
    __u64 time_ns;
    __u64 function_id;
    __u64 job;
    __u64 configuration, reason, cause, file; /* ids of NAME_TEXT */
    __u64 hotness, waited_ns, front_ns, back_ns, code_address;
    __u32 event;
    __u32 level, line, offset, queue_length;
    __u32 code_bytes, body_bytes, inlined_calls, dispatched_calls, ir_size_before, ir_size_after;
};

/* Of both maps of the summary. */
struct jit_key {
    struct process_key process;
    __u64 function_id;
    __u64 reason; /* an id of NAME_TEXT, or 0 */
    __u64 kind;   /* a jit_event for a count, and a jit_measure for a histogram */
};

#endif
