/* Sums the compilations of all processes, and writes them as text or JSON. */
#include "bpf/tapstat/commands/jit/jit_summary.h"

#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"
#include "probes/report/compilation_lines.h"

/* A VM has a few fixed reasons. The bound is for a process that only looks like one. */
#define MAX_REASONS 256

struct reason {
    struct row_key key; /* its id is the event, and its name the text */
    uint64_t count;
};

static const struct measure {
    const char *title, *key;
    enum log2_unit unit;
} measures[JIT_MEASURE_COUNT] = {
    [JIT_COMPILE_TIME] = {"compile time", "compile_time", LOG2_NS},
    [JIT_QUEUE_WAIT] = {"queue wait", "queue_wait", LOG2_NS},
    [JIT_CODE_SIZE] = {"code size", "code_size", LOG2_BYTES},
};

static const char *event_name(enum jit_event event)
{
    return compilation_event_name((tapvm_compilation_event)event);
}

tapvm_error *jit_summary_count(struct jit_summary *summary, enum jit_event event,
                               const char *reason, uint64_t count)
{
    summary->events[event] += count;
    if (!*reason)
        return NULL;
    struct row_key key = {.id = event, .name = reason};
    if (rows_are_full_for(&summary->reasons, &key, MAX_REASONS))
        key.name = OTHER_NAME;
    struct reason *row = rows_find_or_add(&summary->reasons, &key, sizeof *row);
    if (!row)
        return error_out_of_memory();
    row->count += count;
    return NULL;
}

/* By event, and the commonest first. */
static int compare_reasons(const void *left_row, const void *right_row)
{
    const struct reason *left = left_row, *right = right_row;
    int order = larger_first(right->key.id, left->key.id);
    return order ? order : larger_first(left->count, right->count);
}

static json_t *reason_json(const void *context, const void *row)
{
    (void)context;
    const struct reason *reason = row;
    return json_pack("{ss ss sI}", "event", event_name((enum jit_event)reason->key.id), "reason",
                     reason->key.name, "count", (json_int_t)reason->count);
}

/* NULL without memory. */
static json_t *summary_json(const struct jit_summary *summary, const struct window *window)
{
    json_t *counts = json_object();
    for (enum jit_event event = 0; event < JIT_EVENT_COUNT; event++)
        counts = with_members(
            counts, json_pack("{sI}", event_name(event), (json_int_t)summary->events[event]));
    json_t *object =
        json_pack("{sI sI sI so so}", "duration_ns", (json_int_t)window->duration_ns, "unix_ns",
                  (json_int_t)window->unix_ns, "lost", (json_int_t)window->lost, "counts", counts,
                  "reasons", rows_json(&summary->reasons, reason_json, NULL));
    for (size_t i = 0; i < JIT_MEASURE_COUNT; i++) {
        json_t *histogram = log2_json(&summary->histograms[i], measures[i].unit);
        object = with_members(object, json_pack("{so}", measures[i].key, histogram));
    }
    return object;
}

static void write_counts(const struct jit_summary *summary, FILE *file)
{
    char text[QUANTITY_TEXT_SIZE];
    for (enum jit_event event = 0; event < JIT_EVENT_COUNT; event++) {
        fprintf(file, "%11s  %s\n", count_text(summary->events[event], text), event_name(event));
        for (size_t i = 0; i < summary->reasons.all.count; i++) {
            const struct reason *reason = summary->reasons.all.items[i];
            if (reason->key.id == event)
                fprintf(file, "%11s    %s\n", count_text(reason->count, text), reason->key.name);
        }
    }
}

static void write_histogram(const struct log2_histogram *histogram, const struct measure *measure,
                            FILE *file)
{
    if (log2_count(histogram) == 0)
        return;
    char *(*as_text)(uint64_t, char[static QUANTITY_TEXT_SIZE]) =
        measure->unit == LOG2_NS ? duration_text : size_text;
    char sum[QUANTITY_TEXT_SIZE], max[QUANTITY_TEXT_SIZE];
    fprintf(file, "\n%s: %s in all, at most %s\n", measure->title, as_text(histogram->sum, sum),
            as_text(histogram->max, max));
    log2_write(histogram, measure->unit, file);
}

tapvm_error *jit_summary_write(struct jit_summary *summary, const struct window *window,
                               enum format format, FILE *file)
{
    rows_sort(&summary->reasons, compare_reasons);
    if (format == FORMAT_JSON)
        return output_json_line(file, summary_json(summary, window));
    char duration[QUANTITY_TEXT_SIZE], lost[QUANTITY_TEXT_SIZE];
    fprintf(file, "compilation events in %s, %s lost\n",
            duration_text(window->duration_ns, duration), count_text(window->lost, lost));
    write_counts(summary, file);
    for (size_t i = 0; i < JIT_MEASURE_COUNT; i++)
        write_histogram(&summary->histograms[i], &measures[i], file);
    fputc('\n', file);
    return NULL;
}

void jit_summary_clear(struct jit_summary *summary)
{
    rows_clear(&summary->reasons);
    *summary = (struct jit_summary){0};
}
