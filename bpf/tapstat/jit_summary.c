/* Sums the compilations of all processes, and writes them as text or JSON. */
#include "bpf/tapstat/jit_summary.h"

#include "probes/report/compilation.h"
#include "probes/support/error.h"
#include "probes/support/quantity.h"

#include <stdlib.h>
#include <string.h>

/* A VM has a few fixed reasons. The bound is for a process that only looks like one. */
#define MAX_REASONS 256
#define OTHER_REASON "(other)"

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

static struct jit_reason *find_reason(const struct jit_summary *summary, enum jit_event event,
                                      const char *text)
{
    for (size_t i = 0; i < summary->reasons.count; i++) {
        struct jit_reason *reason = &summary->reasons.items[i];
        if (reason->event == event && strcmp(reason->text, text) == 0)
            return reason;
    }
    return NULL;
}

tapvm_error *jit_summary_count(struct jit_summary *summary, enum jit_event event,
                               const char *reason, uint64_t count)
{
    summary->events[event] += count;
    if (!*reason)
        return NULL;
    if (summary->reasons.count >= MAX_REASONS && !find_reason(summary, event, reason))
        reason = OTHER_REASON;
    struct jit_reason *known = find_reason(summary, event, reason);
    if (known) {
        known->count += count;
        return NULL;
    }
    struct jit_reason added = {event, strdup(reason), count};
    if (added.text && ARRAY_PUSH(&summary->reasons, added))
        return NULL;
    free(added.text);
    return error_out_of_memory();
}

/* By event, and the commonest first. */
static int compare_reasons(const void *left_item, const void *right_item)
{
    const struct jit_reason *left = left_item, *right = right_item;
    if (left->event != right->event)
        return left->event < right->event ? -1 : 1;
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return strcmp(left->text, right->text);
}

/* NULL without memory. */
static json_t *summary_json(const struct jit_summary *summary, const struct window *window)
{
    json_t *counts = json_object(), *reasons = json_array();
    json_t *object =
        json_pack("{sI sI so so}", "duration_ns", (json_int_t)window->duration_ns, "lost",
                  (json_int_t)window->lost, "counts", counts, "reasons", reasons);
    int failed = !object;
    for (enum jit_event event = 0; !failed && event < JIT_EVENT_COUNT; event++)
        failed = json_object_set_new(counts, event_name(event),
                                     json_integer((json_int_t)summary->events[event]));
    for (size_t i = 0; !failed && i < summary->reasons.count; i++) {
        const struct jit_reason *reason = &summary->reasons.items[i];
        failed = json_array_append_new(
            reasons, json_pack("{ss ss sI}", "event", event_name(reason->event), "reason",
                               reason->text, "count", (json_int_t)reason->count));
    }
    for (size_t i = 0; !failed && i < JIT_MEASURE_COUNT; i++)
        failed = json_object_set_new(object, measures[i].key,
                                     log2_json(&summary->histograms[i], measures[i].unit));
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}

static void write_counts(const struct jit_summary *summary, FILE *file)
{
    char text[QUANTITY_TEXT_SIZE];
    size_t next = 0;
    for (enum jit_event event = 0; event < JIT_EVENT_COUNT; event++) {
        fprintf(file, "%11s  %s\n", count_text(summary->events[event], text), event_name(event));
        for (; next < summary->reasons.count && summary->reasons.items[next].event == event; next++)
            fprintf(file, "%11s    %s\n", count_text(summary->reasons.items[next].count, text),
                    summary->reasons.items[next].text);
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
    if (summary->reasons.count > 1)
        qsort(summary->reasons.items, summary->reasons.count, sizeof *summary->reasons.items,
              compare_reasons);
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
    for (size_t i = 0; i < summary->reasons.count; i++)
        free(summary->reasons.items[i].text);
    free(summary->reasons.items);
    *summary = (struct jit_summary){0};
}
