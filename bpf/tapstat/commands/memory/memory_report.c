/* Writes modules' sizes and growth by function. In text, names come last. */
#include "bpf/tapstat/commands/memory/memory_report.h"

#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <inttypes.h>
#include <sys/param.h>

#define CALLERS_IN_TEXT 3

#define MODULE_FORMAT "%7s %10s %10s %6s %10s %9s  %s\n"
#define GROWTH_FORMAT "%7s %10s %10s %10s  "

static char *pid_text(uint32_t pid, char text[static QUANTITY_TEXT_SIZE])
{
    snprintf(text, QUANTITY_TEXT_SIZE, "%.0" PRIu32, pid);
    return text;
}

static void write_module(const struct module_row *row, FILE *file)
{
    const struct module_size *size = &row->size;
    char texts[5][QUANTITY_TEXT_SIZE], used[QUANTITY_TEXT_SIZE];
    snprintf(used, sizeof used, "%.1f%%",
             100.0 * (double)size->memory_bytes / (double)MAX(size->limit_bytes, 1));
    fprintf(file, MODULE_FORMAT, pid_text(row->key.pid, texts[0]),
            size_text(size->memory_bytes, texts[1]), size_text(size->limit_bytes, texts[2]), used,
            size_text(size->code_bytes, texts[3]), count_text(size->instances, texts[4]),
            row->key.module);
}

static void write_frame(const struct named_frame *frame, FILE *file)
{
    const char *name = shown_name(frame->function, frame->source_name);
    if (*frame->file && frame->line)
        fprintf(file, "%s at %s:%" PRIu32 "\n", name, frame->file, frame->line);
    else
        fprintf(file, "%s at 0x%" PRIx32 "\n", name, frame->offset);
}

static void write_growth(const struct growth_row *row, FILE *file)
{
    char texts[4][QUANTITY_TEXT_SIZE];
    fprintf(file, GROWTH_FORMAT, pid_text(row->key.pid, texts[0]),
            size_text(row->counts.grown_bytes, texts[1]), count_text(row->counts.grows, texts[2]),
            count_text(row->counts.refused, texts[3]));
    if (row->frame_count == 0) {
        fprintf(file, "%s\n", row->key.name);
        return;
    }
    write_frame(&row->frames[row->own_frame], file);
    size_t end = MIN(row->frame_count, row->own_frame + 1 + CALLERS_IN_TEXT);
    for (size_t i = row->own_frame + 1; i < end; i++) {
        fprintf(file, GROWTH_FORMAT "  from ", "", "", "", "");
        write_frame(&row->frames[i], file);
    }
}

static void write_text(const struct memory_report *report, uint64_t top,
                       const struct window *window, FILE *file)
{
    fprintf(file, MODULE_FORMAT, "pid", "memory", "limit", "used", "code", "instances", "module");
    for (size_t i = 0; i < report->modules.all.count; i++)
        write_module(report->modules.all.items[i], file);

    char text[QUANTITY_TEXT_SIZE], duration[QUANTITY_TEXT_SIZE];
    fprintf(file, "\ngrew by %s in %s", size_text(report->total.grown_bytes, text),
            duration_text(window->duration_ns, duration));
    output_end_summary(file, window->lost);

    const struct rows *rows = &report->growths;
    size_t shown = rows_shown(rows, top);
    if (shown > 0)
        fprintf(file, GROWTH_FORMAT "function\n", "pid", "grown", "grows", "refused");
    for (size_t i = 0; i < shown; i++)
        write_growth(rows->all.items[i], file);
    if (shown < rows->all.count)
        fprintf(file, GROWTH_FORMAT "(%zu more)\n", "", "", "", "", rows->all.count - shown);
    fputc('\n', file);
}

static json_t *module_json(const void *context, const void *item)
{
    (void)context;
    const struct module_row *row = item;
    /* clang-format off */
    return json_pack("{sI ss sI sI sI sI}",
                     "pid", (json_int_t)row->key.pid,
                     "module", row->key.module,
                     "memory_bytes", (json_int_t)row->size.memory_bytes,
                     "limit_bytes", (json_int_t)row->size.limit_bytes,
                     "code_bytes", (json_int_t)row->size.code_bytes,
                     "instances", (json_int_t)row->size.instances);
    /* clang-format on */
}

static json_t *stack_json(const struct growth_row *row)
{
    json_t *stack = json_array();
    for (size_t i = 0; i < row->frame_count; i++) {
        const struct named_frame *frame = &row->frames[i];
        /* clang-format off */
        json_t *item = json_pack("{ss ss* so sI ss* so*}",
                                 "function", frame->function,
                                 "source_name", frame->source_name,
                                 "id", output_json_id(frame->function_id),
                                 "offset", (json_int_t)frame->offset,
                                 "file", *frame->file ? frame->file : NULL,
                                 "line", frame->line ? json_integer(frame->line) : NULL);
        /* clang-format on */
        stack = with_item(stack, item);
    }
    return stack;
}

static json_t *growth_json(const void *context, const void *item)
{
    (void)context;
    const struct growth_row *row = item;
    json_t *stack = row->frame_count ? stack_json(row) : NULL;
    if (row->frame_count && !stack)
        return NULL;
    const json_t *frame = json_array_get(stack, row->own_frame);
    /* clang-format off */
    return json_pack("{so* ss* ss ss* sO* sO* sO* sI sI sI so*}",
                     "pid", row->key.pid ? json_integer(row->key.pid) : NULL,
                     "module", row->key.module,
                     "function", row->key.name,
                     "source_name", row->key.source_name,
                     "id", json_object_get(frame, "id"),
                     "file", json_object_get(frame, "file"),
                     "line", json_object_get(frame, "line"),
                     "grown_bytes", (json_int_t)row->counts.grown_bytes,
                     "grows", (json_int_t)row->counts.grows,
                     "refused", (json_int_t)row->counts.refused,
                     "stack", stack);
    /* clang-format on */
}

static int largest_first(const void *left, const void *right)
{
    const struct module_row *a = left, *b = right;
    return larger_first(a->size.memory_bytes, b->size.memory_bytes);
}

static int most_grown_first(const void *left, const void *right)
{
    const struct growth_row *a = left, *b = right;
    return larger_first(a->counts.grown_bytes, b->counts.grown_bytes);
}

tapvm_error *memory_report_write(struct memory_report *report, enum format format, uint64_t top,
                                 const struct window *window, FILE *file)
{
    rows_sort(&report->modules, largest_first);
    rows_sort(&report->growths, most_grown_first);
    if (format == FORMAT_TEXT) {
        write_text(report, top, window, file);
        return NULL;
    }
    /* clang-format off */
    json_t *head = json_pack("{sI sI sI sI sI so}",
                             "grown_bytes", (json_int_t)report->total.grown_bytes,
                             "refused", (json_int_t)report->total.refused,
                             "lost", (json_int_t)window->lost,
                             "duration_ns", (json_int_t)window->duration_ns,
                             "unix_ns", (json_int_t)window->unix_ns,
                             "modules", rows_json(&report->modules, module_json, NULL));
    /* clang-format on */
    return rows_write_json(&report->growths, top, head, growth_json, NULL, file);
}

void memory_report_clear(struct memory_report *report)
{
    set_clear(&report->names);
    rows_clear(&report->modules);
    rows_clear(&report->growths);
    report->total = (struct growth_counts){0};
}
