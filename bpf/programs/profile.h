/* What the sampler and `tapstat profile` share. */
#ifndef BPF_PROGRAMS_PROFILE_H
#define BPF_PROGRAMS_PROFILE_H

#include "bpf/programs/common.h"

/* Inlined frames take no room of their own. */
#define MAX_SAMPLED_FRAMES 512
#define MAX_SAMPLED_PROCESSES 16384
#define THREAD_NAME_SIZE 16

/* Any other id is that of an interpreted function, whose address is in its threaded code. */
#define FRAME_COMPILED 0ULL  /* the address is in machine code */
#define FRAME_HOST (~0ULL)   /* the address is the NAME_TEXT id of the function's name */
#define FRAME_BROKEN (~1ULL) /* the walk could not follow a pointer here */

struct sampled_frame {
    __u64 id;
    __u64 address;
};

/* The kernel counts samples by this. */
struct stack_key {
    struct process_key process;
    __u64 hash; /* of the rest of the stack's record */
};

/* Sent through the ring, without its unused frames, each time that its key enters a map. */
struct stack_record {
    struct stack_key key;
    char thread_name[THREAD_NAME_SIZE]; /* empty in a call into a guest */
    __u32 thread;
    __u16 frame_count;
    __u8 is_truncated;
    __u8 is_in_kernel;
    struct sampled_frame frames[MAX_SAMPLED_FRAMES]; /* innermost first */
};

#endif
