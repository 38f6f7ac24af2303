/* Writes heaps, their pauses, and allocation by type and by stack. */
#include "bpf/tapstat/commands/memory/heap_report.h"

#include "bpf/tapstat/commands/memory/stack_output.h"
#include "bpf/tapstat/kernel/log2_histogram.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <inttypes.h>

/* Text leaves out a row that has less than this part of all that was allocated. */
#define SMALLEST_SHOWN_PART 200

#define HEAP_FORMAT "%10s %10s %10s %11s %9s %9s  %s\n"
#define ALLOCATION_FORMAT "%10s %6s %13s %9s  "
#define ALLOCATION_COLUMNS 51

static int largest_first(const void *left, const void *right)
{
    const struct heap_row *a = left, *b = right;
    return larger_first(a->size.heap_bytes, b->size.heap_bytes);
}

static int most_allocated_first(const void *left, const void *right)
{
    const struct allocation_row *a = left, *b = right;
    return larger_first(a->counts.bytes, b->counts.bytes);
}

void heap_report_sort(struct heap_report *report)
{
    rows_sort(&report->heaps, largest_first);
    rows_sort(&report->types, most_allocated_first);
    rows_sort(&report->stacks, most_allocated_first);
}

static void write_heaps(const struct rows *heaps, FILE *file)
{
    struct log2_histogram all = {0};
    char texts[6][QUANTITY_TEXT_SIZE];
    fprintf(file, "%7s " HEAP_FORMAT, "pid", "GC heap", "live", "limit", "collections", "paused",
            "longest", "module");
    for (size_t i = 0; i < heaps->all.count; i++) {
        const struct heap_row *row = heaps->all.items[i];
        const struct log2_histogram *pauses = &row->collections.pauses;
        log2_merge(&all, pauses);
        fprintf(file, "%7" PRIu32 " " HEAP_FORMAT, row->key.pid,
                size_text(row->size.heap_bytes, texts[0]),
                size_text(row->size.live_bytes, texts[1]),
                size_text(row->size.limit_bytes, texts[2]),
                count_text(log2_count(pauses), texts[3]), duration_text(pauses->sum, texts[4]),
                duration_text(pauses->max, texts[5]), row->key.module);
    }
    if (log2_count(&all) > 0) {
        fputs("\npauses\n", file);
        log2_write(&all, LOG2_NS, file);
    }
    fputc('\n', file);
}

static void write_allocation(const struct allocation_row *row, uint64_t total_bytes, FILE *file)
{
    char texts[3][QUANTITY_TEXT_SIZE], share[QUANTITY_TEXT_SIZE];
    snprintf(share, sizeof share, "%.1f%%",
             100.0 * (double)row->counts.bytes / (double)total_bytes);
    fprintf(file, "%7" PRIu32 " " ALLOCATION_FORMAT "%s", row->key.pid,
            size_text(row->counts.bytes, texts[0]), share,
            count_text(row->counts.objects, texts[1]), count_text(row->counts.samples, texts[2]),
            row->key.name);
    if (row->frame_count == 0) {
        fprintf(file, " (%s)\n", row->key.module);
        return;
    }
    fputs(" in ", file);
    stack_write(row->frames, row->frame_count, 0, ALLOCATION_FRAMES, ALLOCATION_COLUMNS, file);
}

static void write_allocations(const struct rows *rows, const char *title, uint64_t total_bytes,
                              uint64_t top, FILE *file)
{
    fprintf(file, "%7s " ALLOCATION_FORMAT "%s\n", "pid", "allocated", "share", "objects",
            "samples", title);
    size_t shown = 0;
    for (; shown < rows_shown(rows, top); shown++) {
        const struct allocation_row *row = rows->all.items[shown];
        if (!top && shown > 0 && row->counts.bytes < total_bytes / SMALLEST_SHOWN_PART)
            break;
        write_allocation(row, total_bytes, file);
    }
    if (shown < rows->all.count)
        fprintf(file, "%*s(%zu more)\n", ALLOCATION_COLUMNS, "", rows->all.count - shown);
    fputc('\n', file);
}

void heap_report_write(const struct heap_report *report, uint64_t top, FILE *file)
{
    if (report->heaps.all.count > 0)
        write_heaps(&report->heaps, file);
    if (report->total.bytes == 0)
        return;
    char bytes[QUANTITY_TEXT_SIZE], samples[QUANTITY_TEXT_SIZE];
    fprintf(file, "allocated about %s, as estimated from %s sample%s\n",
            size_text(report->total.bytes, bytes), count_text(report->total.samples, samples),
            report->total.samples == 1 ? "" : "s");
    write_allocations(&report->types, "type", report->total.bytes, top, file);
    write_allocations(&report->stacks, "type and stack", report->total.bytes, top, file);
}

static json_t *heap_json(const void *context, const void *item)
{
    (void)context;
    const struct heap_row *row = item;
    /* clang-format off */
    return json_pack("{sI ss sI sI sI sI so}",
                     "pid", (json_int_t)row->key.pid,
                     "module", row->key.module,
                     "heap_bytes", (json_int_t)row->size.heap_bytes,
                     "live_bytes", (json_int_t)row->size.live_bytes,
                     "limit_bytes", (json_int_t)row->size.limit_bytes,
                     "freed_bytes", (json_int_t)row->collections.freed_bytes,
                     "pauses", log2_json(&row->collections.pauses, LOG2_NS));
    /* clang-format on */
}

static json_t *counts_json(const struct allocation_counts *counts)
{
    return json_pack("{sI sI sI}", "estimated_bytes", (json_int_t)counts->bytes,
                     "estimated_objects", (json_int_t)counts->objects, "samples",
                     (json_int_t)counts->samples);
}

static json_t *allocations_json(const struct rows *rows, uint64_t top, bool has_stacks)
{
    json_t *array = json_array();
    for (size_t i = 0; i < rows_shown(rows, top); i++) {
        const struct allocation_row *row = rows->all.items[i];
        json_t *object = with_members(json_pack("{sI ss ss}", "pid", (json_int_t)row->key.pid,
                                                "module", row->key.module, "type", row->key.name),
                                      counts_json(&row->counts));
        if (has_stacks)
            object = with_members(object, stack_member(row->frames, row->frame_count));
        array = with_item(array, object);
    }
    return array;
}

json_t *heap_report_json(const struct heap_report *report, uint64_t top)
{
    json_t *rows = json_pack("{so so}", "types", allocations_json(&report->types, top, false),
                             "stacks", allocations_json(&report->stacks, top, true));
    return json_pack("{so so}", "heaps", rows_json(&report->heaps, heap_json, NULL), "allocations",
                     with_members(counts_json(&report->total), rows));
}

void heap_report_clear(struct heap_report *report)
{
    rows_clear(&report->heaps);
    rows_clear(&report->types);
    rows_clear(&report->stacks);
    report->total = (struct allocation_counts){0};
}
