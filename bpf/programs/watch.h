/* What the breakpoints' program and `tapstat watch` share. */
#ifndef BPF_PROGRAMS_WATCH_H
#define BPF_PROGRAMS_WATCH_H

#include "bpf/programs/profile.h"

/* The CPU's, for each thread. One covers 1, 2, 4 or 8 bytes at a multiple of that size. */
#define MAX_BREAKPOINTS 4
#define MAX_BREAKPOINT_BYTES 8
#define MAX_WATCHED_WORDS MAX_BREAKPOINTS
#define MAX_WATCHED_BYTES (MAX_BREAKPOINTS * MAX_BREAKPOINT_BYTES)

struct host_address {
    __u64 pid, address;
};

/* A breakpoint's part of a range. */
struct watched_part {
    __u64 start; /* of the whole range, in the process */
    __u64 range; /* tapstat's number for it */
    __u32 bytes; /* of the whole range */
    __u32 bit;   /* which differs among its parts */
};

/* By the range's start. */
struct watched_contents {
    __u64 words[MAX_WATCHED_WORDS];
    __u64 writer_ip, fired_bits; /* of the last write */
};

/* A struct stack_record follows it in the ring. */
struct write_head {
    __u64 time_ns, range;
    __u64 old_words[MAX_WATCHED_WORDS], new_words[MAX_WATCHED_WORDS];
};

#endif
