/* A histogram with one bucket for each power of two, as eBPF programs and tapstat share it. */
#ifndef BPF_PROGRAMS_LOG2_H
#define BPF_PROGRAMS_LOG2_H

#include <linux/types.h>

#define LOG2_BUCKETS 64

/* A zeroed one is empty. Bucket i counts values in [2^i, 2^(i+1)); bucket 0 also counts zeroes. */
struct log2_histogram {
    __u64 sum, max;
    __u64 buckets[LOG2_BUCKETS];
};

static inline __attribute__((always_inline)) __u64 log2_bucket(__u64 value)
{
    /* Without branches, so that the verifier has one path to check. */
    __u64 bucket = 0;
    for (__u64 width = 32; width > 0; width /= 2) {
        __u64 shift = width & (__u64)(-(__s64)(value >> width) >> 63);
        value >>= shift;
        bucket |= shift;
    }
    return bucket;
}

#endif
