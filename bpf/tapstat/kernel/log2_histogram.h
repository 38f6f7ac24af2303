/* Log2 histograms in tapstat: sums of them, their quantiles, and their text and JSON forms. */
#ifndef BPF_TAPSTAT_KERNEL_LOG2_HISTOGRAM_H
#define BPF_TAPSTAT_KERNEL_LOG2_HISTOGRAM_H

#include "bpf/programs/log2.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

enum log2_unit {
    LOG2_NS,
    LOG2_BYTES,
};

/* For a value that tapstat has in hand; eBPF programs use log2_add. */
void log2_record(struct log2_histogram *histogram, uint64_t value);
void log2_merge(struct log2_histogram *into, const struct log2_histogram *from);

uint64_t log2_count(const struct log2_histogram *histogram);

/* The first value past a bucket; UINT64_MAX for the last. */
uint64_t log2_bucket_end(unsigned bucket);

/* A bound that `percent` of the values do not exceed: a bucket's end, or the maximum if lower. */
uint64_t log2_quantile(const struct log2_histogram *histogram, unsigned percent);

/* One indented line with a bar for each bucket, from the first in use to the last. */
void log2_write(const struct log2_histogram *histogram, enum log2_unit unit, FILE *file);

/*
 * {"count": 3, "sum_ns": 70, "max_ns": 30, "buckets": [{"from_ns": 16, "below_ns": 32,
 * "count": 3}]}, with the buckets in use. NULL without memory.
 */
json_t *log2_json(const struct log2_histogram *histogram, enum log2_unit unit);

#endif
