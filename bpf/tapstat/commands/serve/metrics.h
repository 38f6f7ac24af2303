/* The exporter's metrics, with a bound on their series, and their text form for Prometheus. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_METRICS_H
#define BPF_TAPSTAT_COMMANDS_SERVE_METRICS_H

#include "bpf/tapstat/commands/serve/sheet.h"
#include "probes/base/clock.h"

#include <stdio.h>

/* How long a series of a full metric stays after its last update. */
#define SERIES_KEEP_NS (3600 * NS_PER_S)

enum metric {
#define METRIC(id, ...) METRIC_##id,
#include "bpf/tapstat/commands/serve/metrics.def"
#undef METRIC
    METRIC_COUNT,
};

struct metrics {
    struct sheet sheets[METRIC_COUNT];
    size_t limits[METRIC_COUNT]; /* of rows; those of (other) may come on top */
    const char *other_series;    /* the SERIES_LABELS of those */
    uint64_t time_ns;
    uint64_t dropped; /* updates that found no memory */
};

void metrics_init(struct metrics *metrics, size_t max_series, size_t max_functions);
void metrics_free(struct metrics *metrics);

/* To a counter or a gauge. Adding 0 makes a series appear. */
void metrics_add(struct metrics *metrics, enum metric metric, struct row_key labels,
                 uint64_t value);

/* `count` durations that fall in one bucket of bpf/programs/serve.h. */
void metrics_observe(struct metrics *metrics, enum metric metric, struct row_key labels,
                     uint32_t bucket, uint64_t count, uint64_t sum_ns);

/* Both keep the highest value given. The second is for a ratio. */
void metrics_keep_highest(struct metrics *metrics, enum metric metric, struct row_key labels,
                          uint64_t value);
void metrics_raise(struct metrics *metrics, enum metric metric, struct row_key labels,
                   double ratio);

/* Empties a metric whose values are worked out afresh for each scrape. */
void metrics_clear(struct metrics *metrics, enum metric metric);

/* Sets the time of the updates to come, and frees the old series of full metrics. */
void metrics_advance(struct metrics *metrics, uint64_t time_ns);

/* Frees the series of every metric that fail a test. */
typedef bool series_test(const void *context, const struct sheet_row *row);
void metrics_keep_only(struct metrics *metrics, series_test *passes, const void *context);

void metrics_write(const struct metrics *metrics, FILE *file);
/* `value` is printable. */
void metrics_write_label(char separator, const char *key, const char *value, FILE *file);

#endif
