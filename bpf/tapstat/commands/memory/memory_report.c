/* Writes modules' sizes and growth by function. In text, names come last. */
#include "bpf/tapstat/commands/memory/memory_report.h"

#include "bpf/tapstat/commands/memory/stack_output.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <inttypes.h>
#include <sys/param.h>

#define CALLERS_IN_TEXT 3

#define MODULE_FORMAT "%7s %10s %10s %6s %10s %9s  %s\n"
#define GROWTH_FORMAT "%7s %10s %10s %10s  "
#define GROWTH_COLUMNS 42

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
    stack_write(row->frames + row->own_frame, row->frame_count - row->own_frame, row->own_level,
                CALLERS_IN_TEXT, GROWTH_COLUMNS, file);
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
    heap_report_write(&report->heap, top, file);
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

static json_t *growth_json(const void *context, const void *item)
{
    (void)context;
    const struct growth_row *row = item;
    /* clang-format off */
    json_t *object = json_pack("{so* ss* ss}",
                               "pid", row->key.pid ? json_integer(row->key.pid) : NULL,
                               "module", row->key.module,
                               "function", row->key.name);
    if (row->frame_count > 0)
        object = with_members(object, stack_frame_json(&row->frames[row->own_frame], row->own_level));
    object = with_members(object, json_pack("{sI sI sI}",
                                            "grown_bytes", (json_int_t)row->counts.grown_bytes,
                                            "grows", (json_int_t)row->counts.grows,
                                            "refused", (json_int_t)row->counts.refused));
    /* clang-format on */
    return row->frame_count > 0 ? with_members(object, stack_member(row->frames, row->frame_count))
                                : object;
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
    heap_report_sort(&report->heap);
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
    head = with_members(head, heap_report_json(&report->heap, top));
    return rows_write_json(&report->growths, top, head, growth_json, NULL, file);
}

void memory_report_clear(struct memory_report *report)
{
    set_clear(&report->names);
    set_clear(&report->inlined);
    rows_clear(&report->modules);
    rows_clear(&report->growths);
    heap_report_clear(&report->heap);
    report->total = (struct growth_counts){0};
}
