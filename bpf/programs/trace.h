/* Layouts that `tapstat trace` shares with its eBPF program. */
#ifndef BPF_PROGRAMS_TRACE_H
#define BPF_PROGRAMS_TRACE_H

#include "bpf/programs/common.h"

#include <tapvm/usdt.h>

/* i32, i64, f32 and f64, which are the first four values of tapvm_usdt_value.type. */
#define NUMBER_TYPES 4
#define MAX_OPERAND_TESTS 4
#define ANY_OPERAND 0xffffffffU

/* Holds a key if (key - low) & mask <= span. That wraps, so it suits signed and unsigned alike. */
struct key_range {
    __u64 low, span;
    __u64 mask; /* 0 when no value of the type passes */
};

struct operand_test {
    __u32 position;                        /* among the instruction's inputs, or ANY_OPERAND */
    struct key_range ranges[NUMBER_TYPES]; /* by type */
};

/* A number that rises with a float's value. Both zeroes have one key, and all NaNs the highest. */
static inline __attribute__((always_inline)) __u64 float_key(__u64 bits, int is_f64)
{
    __u64 sign = is_f64 ? 1ULL << 63 : 1ULL << 31;
    __u64 infinity = is_f64 ? 0x7ffULL << 52 : 0xffULL << 23;
    __u64 magnitude = bits & (sign - 1);
    if (magnitude > infinity)
        return infinity + 1;
    return bits & sign ? -magnitude : magnitude;
}

#define MAX_ADDRESS_RANGES 16
#define ANY_MEMORY 0xffffffffU

struct address_range {
    __u64 first, last;
};

/* Passes an instruction that touches any of the ranges in one of these ways. */
struct address_test {
    __u32 range_count;
    __u8 ignores_reads, ignores_writes;
    __u32 memory; /* its index, or ANY_MEMORY */
    struct address_range ranges[MAX_ADDRESS_RANGES];
};

/* As struct tapvm_usdt_instruction has them. */
struct access {
    struct tapvm_usdt_range read, written;
    __u32 read_memory, written_memory;
};

struct trace_settings {
    __u64 limit;  /* 0 for none */
    __u32 thread; /* 0 for all */
    __u32 sample; /* keep one event in this many */
    __u32 test_count;
    struct operand_test tests[MAX_OPERAND_TESTS];
    struct address_test addresses;
};

/*
 * Room for `operand_room` operands follows, the top of the stack first. Then come as many texts of
 * them if it has those, and the immediates.
 */
struct trace_event {
    struct process_key process;
    __u64 time_ns;
    __u64 lost_before;
    __u64 function_id;
    __u64 file;           /* a NAME_TEXT, which is empty when unknown */
    struct access access; /* only with an address test */
    __u64 opcode;         /* a NAME_OPCODE */
    __u32 line, offset, thread;
    __u32 input_count;
    __u8 operand_count, operand_room; /* count <= room <= TAPVM_USDT_MAX_VALUES */
    __u8 has_texts;
    struct tapvm_usdt_value operands[];
};

#endif
