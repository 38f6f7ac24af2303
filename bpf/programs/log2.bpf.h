/*
 * Adds to a log2 histogram in the kernel. One is larger than a program's stack, so the `zero` of
 * add_key must be a global: `static const struct my_value zero;`.
 */
#ifndef BPF_PROGRAMS_LOG2_BPF_H
#define BPF_PROGRAMS_LOG2_BPF_H

#include "bpf/programs/common.bpf.h"
#include "bpf/programs/log2.h"

/* A retry means that another CPU has just raised the maximum, which soon stops happening. */
#define RAISE_ATTEMPTS 8

static __always_inline void raise_to(__u64 *maximum, __u64 value)
{
    __u64 seen = *maximum;
    for (int i = 0; i < RAISE_ATTEMPTS && seen < value; i++)
        seen = __sync_val_compare_and_swap(maximum, seen, value);
}

static __always_inline void log2_add(struct log2_histogram *histogram, __u64 value)
{
    __u64 bucket = log2_bucket(value);
    barrier_var(bucket); /* or the compiler drops the mask that the verifier needs */
    __sync_fetch_and_add(&histogram->buckets[bucket & (LOG2_BUCKETS - 1)], 1);
    __sync_fetch_and_add(&histogram->sum, value);
    raise_to(&histogram->max, value);
}

#endif
