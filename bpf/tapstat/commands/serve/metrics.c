/* Keeps each metric in a sheet, and writes them in Prometheus's text format, version 0.0.4. */
#include "bpf/tapstat/commands/serve/metrics.h"

#include "bpf/programs/serve.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define RATIO_UNIT 1e6
/* The buckets, +Inf, the sum and the count. */
#define SERIES_PER_HISTOGRAM (DURATION_BOUNDS + 3)

enum type {
    COUNTER,
    GAUGE,
    RATIO,
    HISTOGRAM,
};

/* A row's values. Only a histogram has buckets, and its VALUE is the sum in nanoseconds. */
enum {
    UPDATED_NS,
    VALUE,
    BUCKETS,
};

static const struct definition {
    const char *name;
    enum type type;
    const char *help;
    struct {
        const char *name;
        bool is_open;
    } labels[MAX_LABELS];
} definitions[] = {
// clang-format off
#define OPEN(name) {#name, true}
#define CLOSED(name) {#name, false}
#define NO_LABELS {NULL, false}
#define METRIC(id, name, type, help, ...) {name, type, help, {__VA_ARGS__}},
// clang-format on
#include "bpf/tapstat/commands/serve/metrics.def"
#undef METRIC
};

void metrics_init(struct metrics *metrics, size_t max_series, size_t max_functions)
{
    *metrics = (struct metrics){0};
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        bool is_histogram = definitions[i].type == HISTOGRAM;
        metrics->sheets[i].value_count = is_histogram ? BUCKETS + DURATION_BOUNDS + 1 : BUCKETS;
        metrics->limits[i] = is_histogram ? max_series / SERIES_PER_HISTOGRAM : max_series;
    }
    metrics->limits[METRIC_FUNCTION_INSTRUCTIONS] = max_functions;
    metrics->limits[METRIC_FUNCTION_CALLS] = max_functions;
}

void metrics_clear(struct metrics *metrics, enum metric metric)
{
    rows_clear(&metrics->sheets[metric].rows);
}

void metrics_free(struct metrics *metrics)
{
    for (size_t i = 0; i < METRIC_COUNT; i++)
        metrics_clear(metrics, i);
}

static bool is_full(const struct metrics *metrics, enum metric metric)
{
    return sheet_count(&metrics->sheets[metric]) >= metrics->limits[metric];
}

static struct row_key spilled_labels(const struct metrics *metrics, enum metric metric,
                                     struct row_key labels)
{
    if (labels.texts[SERIES_LABELS])
        labels.texts[SERIES_LABELS] = metrics->other_series;
    for (size_t i = 0; i < MAX_LABELS; i++)
        if (definitions[metric].labels[i].is_open)
            labels.texts[i] = OTHER_NAME;
    return labels;
}

/* NULL without memory. */
static uint64_t *values_to_update(struct metrics *metrics, enum metric metric,
                                  struct row_key labels)
{
    struct sheet *sheet = &metrics->sheets[metric];
    struct sheet_row *row = sheet_find(sheet, labels, !is_full(metrics, metric));
    if (!row)
        row = sheet_find(sheet, spilled_labels(metrics, metric, labels), true);
    if (!row) {
        metrics->dropped++;
        return NULL;
    }
    row->values[UPDATED_NS] = metrics->time_ns;
    return row->values;
}

void metrics_add(struct metrics *metrics, enum metric metric, struct row_key labels, uint64_t value)
{
    uint64_t *values = values_to_update(metrics, metric, labels);
    if (values)
        values[VALUE] += value;
}

void metrics_observe(struct metrics *metrics, enum metric metric, struct row_key labels,
                     uint32_t bucket, uint64_t count, uint64_t sum_ns)
{
    uint64_t *values = values_to_update(metrics, metric, labels);
    if (values) {
        values[VALUE] += sum_ns;
        values[BUCKETS + MIN(bucket, DURATION_BOUNDS)] += count;
    }
}

void metrics_keep_highest(struct metrics *metrics, enum metric metric, struct row_key labels,
                          uint64_t value)
{
    uint64_t *values = values_to_update(metrics, metric, labels);
    if (values)
        values[VALUE] = MAX(values[VALUE], value);
}

void metrics_raise(struct metrics *metrics, enum metric metric, struct row_key labels, double ratio)
{
    metrics_keep_highest(metrics, metric, labels, (uint64_t)(MIN(ratio, 1) * RATIO_UNIT));
}

static void keep_only(struct sheet *sheet, series_test *passes, const void *context)
{
    size_t kept = 0;
    void **rows = sheet->rows.all.items;
    for (size_t i = 0; i < sheet_count(sheet); i++) {
        struct sheet_row *row = rows[i];
        if (passes(context, row)) {
            rows[i] = rows[kept];
            rows[kept++] = row;
        }
    }
    rows_truncate(&sheet->rows, kept);
}

void metrics_keep_only(struct metrics *metrics, series_test *passes, const void *context)
{
    for (size_t i = 0; i < METRIC_COUNT; i++)
        keep_only(&metrics->sheets[i], passes, context);
}

static bool is_recent(const void *context, const struct sheet_row *row)
{
    const struct metrics *metrics = context;
    return metrics->time_ns - row->values[UPDATED_NS] < SERIES_KEEP_NS;
}

void metrics_advance(struct metrics *metrics, uint64_t time_ns)
{
    metrics->time_ns = time_ns;
    for (size_t i = 0; i < METRIC_COUNT; i++)
        if (is_full(metrics, i))
            keep_only(&metrics->sheets[i], is_recent, metrics);
}

/* Labels are printable, so they hold no newline. */
void metrics_write_label(char separator, const char *key, const char *value, FILE *file)
{
    fprintf(file, "%c%s=\"", separator, key);
    while (*value) {
        size_t plain = strcspn(value, "\\\"");
        fwrite(value, 1, plain, file);
        value += plain;
        if (*value)
            fprintf(file, "\\%c", *value++);
    }
    fputc('"', file);
}

static void write_seconds(uint64_t ns, FILE *file)
{
    fprintf(file, "%" PRIu64 ".%09" PRIu64 "\n", ns / NS_PER_S, ns % NS_PER_S);
}

/* Up to the value. `bound` is a bucket's, or NULL. */
static void write_series(const struct definition *metric, const char *suffix,
                         const struct sheet_row *row, const char *bound, FILE *file)
{
    fputs(metric->name, file);
    fputs(suffix, file);
    for (size_t i = 0; i < MAX_LABELS && metric->labels[i].name; i++)
        metrics_write_label(i ? ',' : '{', metric->labels[i].name, row->labels.texts[i], file);
    if (row->labels.texts[SERIES_LABELS])
        fputs(row->labels.texts[SERIES_LABELS], file);
    if (bound)
        fprintf(file, ",le=\"%s\"", bound);
    fputs(metric->labels[0].name ? "} " : " ", file);
}

static void write_histogram(const struct definition *metric, const struct sheet_row *row,
                            FILE *file)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i <= DURATION_BOUNDS; i++) {
        char bound[16] = "+Inf";
        if (i < DURATION_BOUNDS)
            snprintf(bound, sizeof bound, "%g", (double)duration_bound_ns(i) / NS_PER_S);
        count += row->values[BUCKETS + i];
        write_series(metric, "_bucket", row, bound, file);
        fprintf(file, "%" PRIu64 "\n", count);
    }
    write_series(metric, "_sum", row, NULL, file);
    write_seconds(row->values[VALUE], file);
    write_series(metric, "_count", row, NULL, file);
    fprintf(file, "%" PRIu64 "\n", count);
}

static void write_row(const struct definition *metric, const struct sheet_row *row, FILE *file)
{
    if (metric->type == HISTOGRAM) {
        write_histogram(metric, row, file);
        return;
    }
    write_series(metric, "", row, NULL, file);
    if (metric->type == RATIO)
        fprintf(file, "%g\n", (double)row->values[VALUE] / RATIO_UNIT);
    else if (strstr(metric->name, "_seconds"))
        write_seconds(row->values[VALUE], file);
    else
        fprintf(file, "%" PRIu64 "\n", row->values[VALUE]);
}

void metrics_write(const struct metrics *metrics, FILE *file)
{
    static const char *const types[] = {
        [COUNTER] = "counter", [GAUGE] = "gauge", [RATIO] = "gauge", [HISTOGRAM] = "histogram"};
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        const struct definition *metric = &definitions[i];
        fprintf(file, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                types[metric->type]);
        for (size_t j = 0; j < sheet_count(&metrics->sheets[i]); j++)
            write_row(metric, sheet_at(&metrics->sheets[i], j), file);
    }
}
