/* Log2 histograms in tapstat: sums of them, their quantiles, and their text and JSON forms. */
#include "bpf/tapstat/kernel/log2_histogram.h"

#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <sys/param.h>

#define BAR "########################################"

static const struct unit {
    char *(*text)(uint64_t value, char text[static QUANTITY_TEXT_SIZE]);
    const char *sum_key, *max_key, *from_key, *below_key;
} units[] = {
    [LOG2_NS] = {duration_text, "sum_ns", "max_ns", "from_ns", "below_ns"},
    [LOG2_BYTES] = {size_text, "sum_bytes", "max_bytes", "from_bytes", "below_bytes"},
};

void log2_record(struct log2_histogram *histogram, uint64_t value)
{
    histogram->buckets[log2_bucket(value)]++;
    histogram->sum += value;
    histogram->max = MAX(histogram->max, value);
}

void log2_merge(struct log2_histogram *into, const struct log2_histogram *from)
{
    for (unsigned i = 0; i < LOG2_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
    into->sum += from->sum;
    into->max = MAX(into->max, from->max);
}

uint64_t log2_count(const struct log2_histogram *histogram)
{
    uint64_t count = 0;
    for (unsigned i = 0; i < LOG2_BUCKETS; i++)
        count += histogram->buckets[i];
    return count;
}

static uint64_t bucket_start(unsigned bucket)
{
    return bucket ? UINT64_C(1) << bucket : 0;
}

uint64_t log2_bucket_end(unsigned bucket)
{
    return bucket + 1 < LOG2_BUCKETS ? bucket_start(bucket + 1) : UINT64_MAX;
}

uint64_t log2_quantile(const struct log2_histogram *histogram, unsigned percent)
{
    uint64_t wanted = (log2_count(histogram) * percent + 99) / 100;
    unsigned bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < wanted && bucket + 1 < LOG2_BUCKETS;)
        seen += histogram->buckets[++bucket];
    return MIN(log2_bucket_end(bucket), histogram->max);
}

void log2_write(const struct log2_histogram *histogram, enum log2_unit unit, FILE *file)
{
    unsigned first = LOG2_BUCKETS, end = 0;
    uint64_t largest = 1;
    for (unsigned i = 0; i < LOG2_BUCKETS; i++) {
        if (histogram->buckets[i]) {
            first = MIN(first, i);
            end = i + 1;
            largest = MAX(largest, histogram->buckets[i]);
        }
    }
    for (unsigned i = first; i < end; i++) {
        char from[QUANTITY_TEXT_SIZE], below[QUANTITY_TEXT_SIZE], count_digits[QUANTITY_TEXT_SIZE];
        uint64_t count = histogram->buckets[i];
        /* Rounded up, so that a rare outlier still shows. */
        int length = (int)((count * (sizeof BAR - 1) + largest - 1) / largest);
        fprintf(file, "  %8s .. %-8s %13s%s%.*s\n", units[unit].text(bucket_start(i), from),
                units[unit].text(log2_bucket_end(i), below), count_text(count, count_digits),
                count ? "  " : "", length, BAR);
    }
}

/* jansson's integers are signed. */
static json_int_t saturated(uint64_t value)
{
    return (json_int_t)MIN(value, INT64_MAX);
}

json_t *log2_json(const struct log2_histogram *histogram, enum log2_unit unit)
{
    const struct unit *names = &units[unit];
    json_t *buckets = json_array();
    for (unsigned i = 0; i < LOG2_BUCKETS; i++) {
        if (!histogram->buckets[i])
            continue;
        buckets =
            with_item(buckets, json_pack("{sI sI sI}", names->from_key, saturated(bucket_start(i)),
                                         names->below_key, saturated(log2_bucket_end(i)), "count",
                                         saturated(histogram->buckets[i])));
    }
    return json_pack("{sI sI sI so}", "count", saturated(log2_count(histogram)), names->sum_key,
                     saturated(histogram->sum), names->max_key, saturated(histogram->max),
                     "buckets", buckets);
}
