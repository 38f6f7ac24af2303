/* Writes timed calls. In text, names come last, so that none can push a column aside. */
#include "bpf/tapstat/commands/calls/calls_report.h"

#include "bpf/tapstat/kernel/log2_histogram.h"
#include "bpf/tapstat/values/value_output.h"
#include "probes/base/clock.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <tapvm/wasi_errno.h>

#define ERROR_NAME(name) #name,
static const char *const error_names[] = {NULL, TAPVM_WASI_ERRNOS(ERROR_NAME)};

_Static_assert(COUNT_OF(error_names) <= UNNAMED_ERROR, "every named error has a count of its own");

static const char *error_name(uint32_t error)
{
    return error < COUNT_OF(error_names) ? error_names[error] : "unknown";
}

static uint64_t errors_of(const struct calls_row *row)
{
    return log2_count(&row->latency) - row->by_error[0];
}

/* JSON */

static json_t *names_json(const struct calls_style *style, const struct row_key *key)
{
    /* clang-format off */
    return json_pack("{so* so* ss ss* ss* ss* so*}",
                     "pid", key->pid ? json_integer(key->pid) : NULL,
                     "thread", key->thread ? json_integer(key->thread) : NULL,
                     "function", key->name,
                     "import_module", key->module,
                     "caller", key->caller,
                     style->is_host ? "caller_source_name" : "source_name", key->source_name,
                     style->is_host ? "caller_id" : "id", key->id ? output_json_id(key->id) : NULL);
    /* clang-format on */
}

static json_t *errors_json(const struct calls_row *row)
{
    json_t *errors = json_object();
    for (uint32_t error = 1; errors && error <= UNNAMED_ERROR; error++) {
        const char *name = error_name(error);
        json_int_t earlier = json_integer_value(json_object_get(errors, name));
        if (row->by_error[error])
            errors = with_members(errors, json_pack("{sI}", name, earlier + row->by_error[error]));
    }
    return errors;
}

static json_t *row_json(const void *context, const void *item)
{
    const struct calls_style *style = context;
    const struct calls_row *row = item;
    /* clang-format off */
    return with_members(with_group(names_json(style, &row->key), &row->group),
                        json_pack("{sI sI so* so}",
                                  "calls", (json_int_t)log2_count(&row->latency),
                                  "errors", (json_int_t)errors_of(row),
                                  "errors_by_name", style->is_host ? errors_json(row) : NULL,
                                  "latency", log2_json(&row->latency, LOG2_NS)));
    /* clang-format on */
}

/* Text */

static void write_names(const struct row_key *key, FILE *file)
{
    if (key->module && strcmp(key->module, WASI_MODULE) != 0 &&
        strcmp(key->module, OLD_WASI_MODULE) != 0)
        fprintf(file, "%s.", key->module);
    fputs(key->caller ? key->name : shown_name(key->name, key->source_name), file);
    if (key->caller)
        fprintf(file, " from %s", key->id ? shown_name(key->caller, key->source_name) : "the host");
}

/* `number` counts the rows from 1, and leads from the table to a stack. */
static void write_title(const struct calls_row *row, size_t number, FILE *file)
{
    const struct row_key *key = &row->key;
    write_names(key, file);
    if (row->group.key)
        fputs(row->group.key, file);
    if (row->group.frames)
        fprintf(file, ", stack %zu", number);
    if (key->pid)
        fprintf(file, ", process %" PRIu32, key->pid);
    if (key->thread)
        fprintf(file, ", thread %" PRIu32, key->thread);
}

static void write_errors(const struct calls_row *row, FILE *file)
{
    const char *separator = "  (";
    for (uint32_t error = 1; error <= UNNAMED_ERROR; error++) {
        char count[QUANTITY_TEXT_SIZE];
        if (row->by_error[error]) {
            fprintf(file, "%s%s %s", separator, count_text(row->by_error[error], count),
                    error_name(error));
            separator = ", ";
        }
    }
    fputc(')', file);
}

#define FIGURES_FORMAT "%13s %9s %9s %9s %9s %9s %9s  "

static void write_row(const struct calls_style *style, const struct calls_row *row, size_t number,
                      FILE *file)
{
    const struct log2_histogram *latency = &row->latency;
    uint64_t calls = log2_count(latency);
    char texts[7][QUANTITY_TEXT_SIZE];
    fprintf(file, FIGURES_FORMAT, count_text(calls, texts[0]), count_text(errors_of(row), texts[1]),
            duration_text(latency->sum, texts[2]),
            duration_text(latency->sum / MAX(calls, 1), texts[3]),
            duration_text(log2_quantile(latency, 50), texts[4]),
            duration_text(log2_quantile(latency, 99), texts[5]),
            duration_text(latency->max, texts[6]));
    write_title(row, number, file);
    if (style->is_host && errors_of(row) > 0)
        write_errors(row, file);
    fputc('\n', file);
}

/* Reports */

static void write_summary(const struct calls_style *style, uint64_t calls,
                          const struct window *window, FILE *file)
{
    char count[QUANTITY_TEXT_SIZE], duration[QUANTITY_TEXT_SIZE];
    fprintf(file, "%s %scall%s in %s", count_text(calls, count), style->is_host ? "host " : "",
            calls == 1 ? "" : "s", duration_text(window->duration_ns, duration));
    output_end_summary(file, window->lost);
}

static void write_table(const struct calls_style *style, const struct rows *rows, FILE *file)
{
    size_t shown = rows_shown(rows, style->top);
    fprintf(file, FIGURES_FORMAT "function\n", "calls", "errors", "total", "mean",
            "p50 <=", "p99 <=", "max");
    for (size_t i = 0; i < shown; i++)
        write_row(style, rows->all.items[i], i + 1, file);
    if (shown < rows->all.count)
        fprintf(file, FIGURES_FORMAT "(%zu more)\n", "", "", "", "", "", "", "",
                rows->all.count - shown);
    for (size_t i = 0; i < shown; i++) {
        const struct calls_row *row = rows->all.items[i];
        fputc('\n', file);
        write_title(row, i + 1, file);
        fputc('\n', file);
        if (row->group.frames)
            fputs(row->group.frames, file);
        log2_write(&row->latency, LOG2_NS, file);
    }
    fputc('\n', file);
}

static int most_time_first(const void *left_row, const void *right_row)
{
    const struct calls_row *left = left_row, *right = right_row;
    return larger_first(left->latency.sum, right->latency.sum);
}

tapvm_error *calls_write_rows(const struct calls_style *style, struct rows *rows,
                              const struct window *window, FILE *file)
{
    rows_sort(rows, most_time_first);
    uint64_t calls = 0;
    for (size_t i = 0; i < rows->all.count; i++)
        calls += log2_count(&((const struct calls_row *)rows->all.items[i])->latency);
    if (style->format == FORMAT_JSON) {
        json_t *head = json_pack(
            "{sI sI sI sI}", "total", (json_int_t)calls, "lost", (json_int_t)window->lost,
            "duration_ns", (json_int_t)window->duration_ns, "unix_ns", (json_int_t)window->unix_ns);
        return rows_write_json(rows, style->top, head, row_json, style, file);
    }
    write_summary(style, calls, window, file);
    if (rows->all.count > 0)
        write_table(style, rows, file);
    return NULL;
}

/* Single calls */

json_t *calls_call_json(const struct calls_style *style, const struct row_key *names,
                        const struct call *call, const struct call_values *values,
                        struct event_time end)
{
    json_t *times =
        json_pack("{sI sI sI}", "time_ns", (json_int_t)end.since_start_ns, "unix_ns",
                  (json_int_t)end.unix_ns, "duration_ns", (json_int_t)call->duration_ns);
    json_t *outcome = style->is_host ? json_pack("{sI ss*}", "result", (json_int_t)call->result,
                                                 "error", error_name(call->key.error))
                                     : json_pack("{sI sb}", "depth", (json_int_t)call->depth,
                                                 "unwound", call->key.error != 0);
    json_t *json = with_members(with_members(times, names_json(style, names)), outcome);
    if (values->capture)
        json = with_values(json, &style->values, values->capture);
    return style->values.wants_stack ? with_stack(json, &values->stack) : json;
}

tapvm_error *calls_write_call(const struct calls_style *style, const struct row_key *names,
                              const struct call *call, const struct call_values *values,
                              struct event_time end, FILE *file)
{
    if (style->format == FORMAT_JSON)
        return output_json_line(file, calls_call_json(style, names, call, values, end));
    uint64_t time_ns = end.since_start_ns;
    char duration[QUANTITY_TEXT_SIZE];
    fprintf(file, "%4" PRIu64 ".%06" PRIu64 " ", time_ns / NS_PER_S, time_ns % NS_PER_S / 1000);
    if (names->pid)
        fprintf(file, "%7" PRIu32 " ", names->pid);
    fprintf(file, "%7" PRIu32 " %9s  ", names->thread, duration_text(call->duration_ns, duration));
    write_names(names, file);
    if (values->capture)
        values_print(&style->values, values->capture, file);
    if (call->key.error)
        fprintf(file, "  (%s)", style->is_host ? error_name(call->key.error) : "unwound");
    fputc('\n', file);
    if (style->values.wants_stack)
        stack_print(&values->stack, file);
    return NULL;
}
