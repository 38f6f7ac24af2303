/* Layouts that `tapstat serve` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_SERVE_H
#define BPF_PROGRAMS_SERVE_H

#include "bpf/programs/common.h"

#include <tapvm/usdt.h>

enum tally_kind {
    /* Beside each: the key's texts and variant; then the tally's amount, if it has one. */
    TALLY_INSTRUCTIONS, /* opcode; tier; instructions */
    TALLY_FUNCTION,     /* name; tier; instructions, and its count is of calls */
    TALLY_COMPILED,     /* duration bucket; nanoseconds */
    TALLY_FAILED,
    TALLY_UNQUEUED,
    TALLY_DEOPT,       /* reason */
    TALLY_INVALIDATED, /* reason, cause */
    TALLY_HOSTCALL,    /* import; duration bucket; nanoseconds */
    TALLY_TRAP,        /* message */
    TALLY_GROWTH,      /* 1 if granted */
    TALLY_LOAD,
    TALLY_EXIT,           /* cause; code, or LARGE_EXIT_CODE */
    TALLY_HOSTCALL_ERROR, /* import, error */
    TALLY_CPU,            /* nanoseconds */
    TALLY_CALL,           /* name; duration bucket; nanoseconds */
    TALLY_COLLECTION,     /* duration bucket; nanoseconds */
    TALLY_ALLOCATION,     /* type; estimated bytes */
    TALLY_UNKEPT_END,     /* a failure that got no end_record */
    TALLY_REQUEST,        /* a union request_variant; nanoseconds */
    TALLY_KEYS, /* an enum allowance; the count is of how much of it the process has used */
};

/* What one process may have only so many of between two collections. */
enum allowance {
    ALLOWANCE_KEYS,
    ALLOWANCE_FUNCTION_KEYS,
    ALLOWANCE_ENDS,
};

/*
 * Strings stand here as NAME_TEXT ids, and as a rule no function id does. So a host that loads and
 * drops modules for months sends each name once, and costs no more than it did on its first day.
 */
struct tally_key {
    struct process_key process;
    __u64 module;
    struct label_ids labels;
    __u64 texts[2]; /* 0 where there is none */
    __u16 kind;
    __u16 has_id; /* with --symbols, the second text may be a function's id instead */
    __u32 variant;
};

struct tally {
    __u64 count, amount;
};

/* Tallies of the first two kinds that found no room, by kind and tier. They never fall. */
struct serve_spill {
    struct tally tallies[2][2];
};

/* A client may send any word as a method, so only these are told apart. */
#define REQUEST_METHODS(X)                                                                         \
    X(GET) X(HEAD) X(POST) X(PUT) X(DELETE) X(CONNECT) X(OPTIONS) X(TRACE) X(PATCH)
#define LARGEST_STATUS 999

union request_variant {
    __u32 bits;
    struct {
        __u16 status;
        __u8 method; /* its place in that list, from 1; 0 for any other */
        __u8 bucket;
    };
};

/* Stands for every code that a process's status could not hold. */
#define LARGE_EXIT_CODE 256

/* A trap's reason is its message up to the first number, and at most this long. */
#define TRAP_REASON_BYTES 63

/* Bucket i holds durations up to bound i. One more bucket holds the rest. */
#define DURATION_BOUNDS 16

/* 1 µs, 3 µs, 10 µs … 30 s. Prometheus's users expect round numbers, not powers of two. */
static inline __attribute__((always_inline)) __u64 duration_bound_ns(__u32 bucket)
{
    __u64 bound_ns = bucket % 2 ? 3000 : 1000;
    for (__u32 decade = 0; decade < bucket / 2; decade++)
        bound_ns *= 10;
    return bound_ns;
}

/* A batch is a record for each thread and each module, and then one whose `module` is 0. */
struct state_record {
    struct process_key process;
    __u64 module;
    struct label_ids labels;
    __u64 thread_state, age_ns; /* the first is 0 unless the record is a thread's */
    __u64 memory_bytes, limit_bytes, code_bytes;
    __u64 heap_bytes, live_bytes, heap_limit_bytes; /* in a second record of a module */
    __u64 is_counted; /* in the last record: the batch left out no running code */
};

/* A guest's failure, for the page. */
struct end_record {
    struct process_key process;
    __u64 module, cause, message;
    struct label_ids labels;
    __s64 code;
    char backtrace[TAPVM_USDT_MAX_BACKTRACE];
};

#endif
