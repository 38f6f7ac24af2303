/* Sorts and writes the table of `tapstat top`. Names come last, so none can push a column aside. */
#include "bpf/tapstat/commands/top/top_table.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static void add_counts(struct top_counts *sum, const struct top_counts *counts)
{
    sum->calls += counts->calls;
    sum->instructions += counts->instructions;
    sum->compiled_instructions += counts->compiled_instructions;
}

tapvm_error *top_table_add(struct top_table *table, const struct row_key *key,
                           const struct top_counts *counts)
{
    struct top_row *row = rows_find_or_add(&table->rows, key, sizeof *row);
    if (!row)
        return error_out_of_memory();
    add_counts(&row->counts, counts);
    add_counts(&table->total, counts);
    return NULL;
}

void top_table_clear(struct top_table *table)
{
    rows_clear(&table->rows);
    *table = (struct top_table){0};
}

/* Where most of its instructions ran. */
static tapvm_tier tier_of(const struct top_row *row)
{
    return row->counts.compiled_instructions > row->counts.instructions / 2 ? TAPVM_COMPILED
                                                                            : TAPVM_INTERPRETED;
}

/* Orders */

static int by_instructions(const void *left, const void *right)
{
    const struct top_row *a = left, *b = right;
    return larger_first(a->counts.instructions, b->counts.instructions);
}

static int by_calls(const void *left, const void *right)
{
    const struct top_row *a = left, *b = right;
    return larger_first(a->counts.calls, b->counts.calls);
}

/* What is hot and still interpreted comes first. */
static int by_tier(const void *left, const void *right)
{
    int order = (int)tier_of(left) - (int)tier_of(right);
    return order ? order : by_instructions(left, right);
}

static int by_name(const void *left, const void *right)
{
    const struct top_row *a = left, *b = right;
    return strcmp(shown_name(a->key.name, a->key.source_name),
                  shown_name(b->key.name, b->key.source_name));
}

const char *const top_order_names[TOP_ORDER_COUNT + 1] = {[BY_INSTRUCTIONS] = "instructions",
                                                          [BY_CALLS] = "calls",
                                                          [BY_TIER] = "tier",
                                                          [BY_NAME] = "name"};

static int (*const comparisons[TOP_ORDER_COUNT])(const void *left, const void *right) = {
    [BY_INSTRUCTIONS] = by_instructions,
    [BY_CALLS] = by_calls,
    [BY_TIER] = by_tier,
    [BY_NAME] = by_name};

void top_table_sort(struct top_table *table, enum top_order order)
{
    rows_sort(&table->rows, comparisons[order]);
}

/* Text */

#define FIGURES_FORMAT "%15s %6s %13s  %-11s  "

static char *rate_text(const struct top_table *table, uint64_t count,
                       char text[static QUANTITY_TEXT_SIZE])
{
    double rate = (double)count * NS_PER_S / (double)MAX(table->duration_ns, 1);
    if (rate > 0 && rate < 1)
        snprintf(text, QUANTITY_TEXT_SIZE, "%.2f", rate);
    else
        count_text((uint64_t)MIN(rate + 0.5, 1e19), text);
    return text;
}

/* Whether the rows differ in these. */
struct variety {
    bool pids, modules;
};

static struct variety variety_of(const struct top_table *table)
{
    struct variety variety = {0};
    for (size_t i = 1; i < table->rows.all.count; i++) {
        const struct row_key *first = table->rows.all.items[0], *key = table->rows.all.items[i];
        variety.pids |= key->pid != first->pid;
        variety.modules |= strcmp(key->module, first->module) != 0;
    }
    return variety;
}

static void put_summary(const struct top_table *table, FILE *file)
{
    char texts[4][QUANTITY_TEXT_SIZE];
    size_t count = table->rows.all.count;
    fprintf(file, "%s instructions/s and %s calls/s in %s function%s, over %s",
            rate_text(table, table->total.instructions, texts[0]),
            rate_text(table, table->total.calls, texts[1]), count_text(count, texts[2]),
            count == 1 ? "" : "s", duration_text(table->duration_ns, texts[3]));
    output_end_summary(file, table->lost);
}

static void put_row(const struct top_table *table, const struct top_row *row,
                    struct variety variety, FILE *file)
{
    char instructions[QUANTITY_TEXT_SIZE], share[QUANTITY_TEXT_SIZE], calls[QUANTITY_TEXT_SIZE];
    snprintf(share, sizeof share, "%.1f%%",
             100.0 * (double)row->counts.instructions / (double)MAX(table->total.instructions, 1));
    fprintf(file, FIGURES_FORMAT, rate_text(table, row->counts.instructions, instructions), share,
            rate_text(table, row->counts.calls, calls), tier_name(tier_of(row)));
    if (variety.pids)
        fprintf(file, "%7" PRIu32 "  ", row->key.pid);
    fputs(shown_name(row->key.name, row->key.source_name), file);
    if (variety.modules)
        fprintf(file, "  [%s]", row->key.module);
}

void top_table_write_text(const struct top_table *table, uint64_t limit, FILE *file)
{
    struct variety variety = variety_of(table);
    put_summary(table, file);
    fprintf(file, FIGURES_FORMAT "%sfunction\n", "instructions/s", "share", "calls/s", "tier",
            variety.pids ? "    pid  " : "");
    for (size_t i = 0; i < rows_shown(&table->rows, limit); i++) {
        put_row(table, table->rows.all.items[i], variety, file);
        fputc('\n', file);
    }
}

/* JSON */

static json_t *row_json(const void *context, const void *item)
{
    (void)context;
    const struct top_row *row = item;
    /* clang-format off */
    return json_pack("{sI ss ss ss* so ss sI sI sI}",
                     "pid", (json_int_t)row->key.pid,
                     "module", row->key.module,
                     "function", row->key.name,
                     "source_name", row->key.source_name,
                     "id", output_json_id(row->key.id),
                     "tier", tier_name(tier_of(row)),
                     "calls", (json_int_t)row->counts.calls,
                     "instructions", (json_int_t)row->counts.instructions,
                     "compiled_instructions", (json_int_t)row->counts.compiled_instructions);
    /* clang-format on */
}

tapvm_error *top_table_write_json(const struct top_table *table, uint64_t limit, FILE *file)
{
    /* clang-format off */
    json_t *head = json_pack("{sI sI sI sI sI}",
                             "instructions", (json_int_t)table->total.instructions,
                             "calls", (json_int_t)table->total.calls,
                             "lost", (json_int_t)table->lost,
                             "duration_ns", (json_int_t)table->duration_ns,
                             "unix_ns", (json_int_t)table->unix_ns);
    /* clang-format on */
    return rows_write_json(&table->rows, limit, head, row_json, NULL, file);
}
