/* In text, what a client has chosen comes last, so that it cannot push a column aside. */
#include "bpf/tapstat/commands/calls/requests_report.h"

#include "bpf/tapstat/kernel/log2_histogram.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

/* Each takes a screenful, so only the first rows get one in text. */
#define SHOWN_HISTOGRAMS 5

char *request_text(const char *member, size_t size, bool is_cut)
{
    char text[TAPVM_USDT_PATH_SIZE + sizeof "..."];
    int length = snprintf(text, sizeof text, "%.*s%s", (int)size, member, is_cut ? "..." : "");
    return text_printable(text, (size_t)length);
}

void request_sums_merge(struct request_sums *into, const struct request_sums *from)
{
    log2_merge(&into->latency, &from->latency);
    into->errors += from->errors;
    for (size_t i = 0; i < COUNT_OF(into->by_class); i++)
        into->by_class[i] += from->by_class[i];
    into->counted += from->counted;
    into->instructions += from->instructions;
    into->most_instructions = MAX(into->most_instructions, from->most_instructions);
}

/* Rows */

static json_t *row_json(const void *context, const void *item)
{
    (void)context;
    const struct route_row *row = item;
    const struct request_sums *sums = &row->sums;
    const __u64 *classes = sums->by_class;
    /* clang-format off */
    return json_pack("{ss ss* ss sI sI s{sI sI sI sI sI sI} so s{sI sI sI}}",
                     "module", row->key.texts[ROUTE_MODULE],
                     "method", row->key.texts[ROUTE_METHOD],
                     "path", row->key.texts[ROUTE_PATH],
                     "requests", log2_count(&sums->latency),
                     "errors", sums->errors,
                     "statuses", "1xx", classes[1], "2xx", classes[2], "3xx", classes[3],
                                 "4xx", classes[4], "5xx", classes[5], "none", classes[0],
                     "latency", log2_json(&sums->latency, LOG2_NS),
                     "instructions", "requests", sums->counted, "sum", sums->instructions,
                                     "max", sums->most_instructions);
    /* clang-format on */
}

static void write_route(const struct row_key *key, bool names_module, FILE *file)
{
    if (key->texts[ROUTE_METHOD])
        fprintf(file, "%s ", key->texts[ROUTE_METHOD]);
    fputs(key->texts[ROUTE_PATH], file);
    if (names_module)
        fprintf(file, "  in %s", key->texts[ROUTE_MODULE]);
    fputc('\n', file);
}

#define FIGURES_FORMAT "%10s %7s %7s %9s %9s %9s %9s %15s  "

static void write_figures(const struct request_sums *sums, FILE *file)
{
    const struct log2_histogram *latency = &sums->latency;
    uint64_t count = log2_count(latency);
    char texts[8][QUANTITY_TEXT_SIZE];
    fprintf(
        file, FIGURES_FORMAT, count_text(count, texts[0]), count_text(sums->by_class[4], texts[1]),
        count_text(sums->errors, texts[2]), duration_text(latency->sum / MAX(count, 1), texts[3]),
        duration_text(log2_quantile(latency, 50), texts[4]),
        duration_text(log2_quantile(latency, 99), texts[5]), duration_text(latency->max, texts[6]),
        sums->counted ? count_text(sums->instructions / sums->counted, texts[7]) : "-");
}

static bool has_several_modules(const struct rows *rows)
{
    const struct route_row *const *items = (const void *)rows->all.items;
    for (size_t i = 1; i < rows->all.count; i++)
        if (strcmp(items[i]->key.texts[ROUTE_MODULE], items[0]->key.texts[ROUTE_MODULE]) != 0)
            return true;
    return false;
}

static void write_table(const struct rows *rows, size_t shown, FILE *file)
{
    bool names_module = has_several_modules(rows);
    fprintf(file, FIGURES_FORMAT "request\n", "requests", "4xx", "errors", "mean",
            "p50 <=", "p99 <=", "max", "instructions");
    for (size_t i = 0; i < shown; i++) {
        const struct route_row *row = rows->all.items[i];
        write_figures(&row->sums, file);
        write_route(&row->key, names_module, file);
    }
    if (shown < rows->all.count)
        fprintf(file, FIGURES_FORMAT "(%zu more)\n", "", "", "", "", "", "", "", "",
                rows->all.count - shown);
    for (size_t i = 0; i < MIN(shown, SHOWN_HISTOGRAMS); i++) {
        const struct route_row *row = rows->all.items[i];
        fputc('\n', file);
        write_route(&row->key, names_module, file);
        log2_write(&row->sums.latency, LOG2_NS, file);
    }
    fputc('\n', file);
}

static int most_time_first(const void *left_row, const void *right_row)
{
    const struct route_row *left = left_row, *right = right_row;
    return larger_first(left->sums.latency.sum, right->sums.latency.sum);
}

tapvm_error *requests_write_rows(const struct settings *settings, uint64_t top, struct rows *rows,
                                 const struct window *window, FILE *file)
{
    rows_sort(rows, most_time_first);
    struct request_sums all = {0};
    for (size_t i = 0; i < rows->all.count; i++)
        request_sums_merge(&all, &((const struct route_row *)rows->all.items[i])->sums);
    uint64_t total = log2_count(&all.latency);
    if (settings->format == FORMAT_JSON)
        return rows_write_json(rows, top,
                               json_pack("{sI sI sI sI}", "total", total, "lost", window->lost,
                                         "duration_ns", window->duration_ns, "unix_ns",
                                         window->unix_ns),
                               row_json, NULL, file);
    char count[QUANTITY_TEXT_SIZE], duration[QUANTITY_TEXT_SIZE];
    fprintf(file, "%s request%s in %s", count_text(total, count), total == 1 ? "" : "s",
            duration_text(window->duration_ns, duration));
    if (all.counted > 0 && all.counted < total)
        fprintf(file, "; the instructions of %s are unknown",
                count_text(total - all.counted, count));
    output_end_summary(file, window->lost);
    if (rows->all.count > 0)
        write_table(rows, rows_shown(rows, top), file);
    return NULL;
}

/* Single requests */

static json_t *member_json(const char *member, size_t size, bool is_cut)
{
    char *text = request_text(member, size, is_cut);
    json_t *json = text ? json_string(text) : NULL;
    free(text);
    return json;
}

#define MEMBER_JSON(member) member_json(member, sizeof(member), false)

json_t *request_json(const struct tapvm_usdt_request *detail)
{
    /* clang-format off */
    return json_pack("{so so sI so? so? so?}",
        "method", MEMBER_JSON(detail->method),
        "path", member_json(detail->path, sizeof detail->path, detail->is_path_cut),
        "status", detail->status,
        "failure", detail->failure[0] ? MEMBER_JSON(detail->failure) : NULL,
        "traceparent", detail->traceparent[0] ? MEMBER_JSON(detail->traceparent) : NULL,
        "instructions", detail->instructions >= 0 ? json_integer(detail->instructions) : NULL);
    /* clang-format on */
}

static const char *text_at(const json_t *json, const char *key)
{
    return json_string_value(json_object_get(json, key));
}

tapvm_error *requests_write_one(const struct settings *settings, const struct slow_request *request,
                                const char *module, struct event_time end, FILE *file)
{
    const struct tapvm_usdt_request *detail = &request->detail;
    json_t *json =
        with_members(json_pack("{sI sI sI si sI ss}", "time_ns", end.since_start_ns, "unix_ns",
                               end.unix_ns, "duration_ns", detail->duration_ns, "pid",
                               request->process.pid, "thread", request->thread, "module", module),
                     request_json(detail));
    if (settings->format == FORMAT_JSON || !json)
        return output_json_line(file, json);
    uint64_t time_ns = end.since_start_ns;
    char duration[QUANTITY_TEXT_SIZE], count[QUANTITY_TEXT_SIZE];
    fprintf(file, "%4" PRIu64 ".%06" PRIu64 " ", time_ns / NS_PER_S, time_ns % NS_PER_S / 1000);
    if (settings->spans_processes)
        fprintf(file, "%7" PRIu32 " ", request->process.pid);
    fprintf(file, "%7llu %9s %15s %3llu  %s %s", request->thread,
            duration_text(detail->duration_ns, duration),
            detail->instructions >= 0 ? count_text((uint64_t)detail->instructions, count) : "-",
            detail->status, text_at(json, "method"), text_at(json, "path"));
    if (text_at(json, "failure"))
        fprintf(file, "  (%s)", text_at(json, "failure"));
    if (text_at(json, "traceparent"))
        fprintf(file, "  traceparent %s", text_at(json, "traceparent"));
    fputc('\n', file);
    json_decref(json);
    return NULL;
}
