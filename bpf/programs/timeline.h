/* Layouts that `tapstat timeline` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_TIMELINE_H
#define BPF_PROGRAMS_TIMELINE_H

#include "bpf/programs/common.h"

enum timeline_kind {
    TIMELINE_CALL,
    TIMELINE_HOSTCALL,
    TIMELINE_REQUEST,
    TIMELINE_COLLECTION,
    TIMELINE_COMPILATION,
    TIMELINE_GROWTH,
    TIMELINE_TRACEPOINT,
    TIMELINE_TRAP,
    TIMELINE_KIND_COUNT,
};

/* A capture follows that of a call or a tracepoint, and its detail that of a request. Each text is
 * a NAME_TEXT. */
struct timeline_record {
    struct process_key process;
    __u32 kind, thread;
    char thread_name[16];
    __u64 function_id;
    __u64 end_ns, duration_ns;
    union {
        struct {
            __u64 depth, unwound;
        } call;
        struct {
            __u64 import, import_module;
            __s64 result;
        } hostcall;
        struct {
            __u64 level, code_bytes, configuration;
        } compilation;
        struct {
            __u64 live_bytes, freed_bytes, heap_bytes;
        } collection;
        struct {
            __u64 old_bytes, new_bytes, granted;
        } growth;
        struct {
            __u64 message, offset, place;
        } trap;
        __u64 tag;
        __u64 module; /* of a request */
    };
};

#endif
