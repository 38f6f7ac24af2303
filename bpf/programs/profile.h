/* What the sampler and `tapstat profile` share. */
#ifndef BPF_PROGRAMS_PROFILE_H
#define BPF_PROGRAMS_PROFILE_H

#include "bpf/programs/common.h"

/* Inlined frames take no room of their own. */
#define MAX_SAMPLED_FRAMES 512
#define MAX_SAMPLED_PROCESSES 16384
#define THREAD_NAME_SIZE 16

/* Of a goroutine's stack: the bytes that are read, and the words that are kept. */
#define MAX_SCANNED_BYTES (256 << 10)
#define MAX_SAMPLED_WORDS 1024
/* A kept word is its value, and below that its index from the word below SP. */
#define SAMPLED_WORD_INDEX_BITS 16
#define SAMPLED_WORD_INDEX_MASK ((1 << SAMPLED_WORD_INDEX_BITS) - 1)

/* Any other id is that of an interpreted function, whose address is in its threaded code. */
#define FRAME_COMPILED 0ULL  /* the address is in machine code */
#define FRAME_HOST (~0ULL)   /* the address is the NAME_TEXT id of the function's name */
#define FRAME_BROKEN (~1ULL) /* the walk could not follow a pointer here */

struct sampled_frame {
    __u64 id;
    __u64 address;
};

/* All 0 outside Go, and all but the first while Go's scheduler runs. */
struct sampled_goroutine {
    __u64 first_id; /* of the module's functions */
    __u64 id;
    __u64 saved_pc;
    __u64 stack_bytes, known_bytes; /* from the word below SP: to the top, and as far as was read */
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
    __u8 is_in_kernel : 1, is_collecting : 1;
    __u64 word_count;
    struct sampled_goroutine goroutine;
    union {
        struct sampled_frame frames[MAX_SAMPLED_FRAMES];         /* innermost first */
        __u64 words[2 * MAX_SAMPLED_FRAMES + MAX_SAMPLED_WORDS]; /* after the frames in use */
    };
};

#endif
