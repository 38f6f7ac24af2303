/* Writes the rows that changed, as text or JSON. */
#include "bpf/tapstat/commands/diff/comparison.h"

#include "probes/base/json.h"
#include "probes/base/quantity.h"

#include <inttypes.h>

#define ROW_FORMAT "%17s %17s %17s %9s "
#define CHANGE_TEXT_SIZE (QUANTITY_TEXT_SIZE + 1)

static int64_t change_of(const struct compared_row *row)
{
    return row->counts[AFTER] - row->counts[BEFORE];
}

/* A report that --top has cut does not say that a missing row is 0. */
static bool is_known(const struct comparison *comparison, const struct compared_row *row,
                     enum side side)
{
    return row->counts[side] > 0 || comparison->sides[side].listed == comparison->sides[side].total;
}

static int largest_change_first(const void *left_item, const void *right_item)
{
    const struct compared_row *left = *(struct compared_row *const *)left_item;
    const struct compared_row *right = *(struct compared_row *const *)right_item;
    int order = ASCENDING(llabs(change_of(right)), llabs(change_of(left)));
    if (!order)
        order = ASCENDING(change_of(right), change_of(left));
    for (size_t i = 0; !order && i < COUNT_OF(named_groups); i++)
        if (left->key.names[named_groups[i]])
            order = strcmp(left->key.names[named_groups[i]], right->key.names[named_groups[i]]);
    return order ? order : ASCENDING(left->key.line, right->key.line);
}

static const char *change_text(int64_t change, char text[static CHANGE_TEXT_SIZE])
{
    text[0] = change < 0 ? '-' : '+';
    count_text((uint64_t)llabs(change), text + 1);
    return change ? text : text + 1;
}

static const char *percent_text(int64_t before, int64_t after, char text[static CHANGE_TEXT_SIZE])
{
    if (before == after)
        return "0%";
    if (!before || !after)
        return before ? "gone" : "new";
    double percent = 100.0 * (double)(after - before) / (double)before;
    snprintf(text, CHANGE_TEXT_SIZE, percent < 1000 ? "%+.2f%%" : "%+.0f%%", percent);
    return text;
}

static void write_row(const struct comparison *comparison, const struct compared_row *row,
                      FILE *file)
{
    char texts[4][CHANGE_TEXT_SIZE];
    const int64_t *counts = row->counts;
    bool has_before = is_known(comparison, row, BEFORE),
         has_after = is_known(comparison, row, AFTER);
    fprintf(file, ROW_FORMAT, has_before ? count_text((uint64_t)counts[BEFORE], texts[0]) : "?",
            has_after ? count_text((uint64_t)counts[AFTER], texts[1]) : "?",
            has_before && has_after ? change_text(change_of(row), texts[2]) : "?",
            has_before && has_after ? percent_text(counts[BEFORE], counts[AFTER], texts[3]) : "");
    for (size_t i = 0; i < COUNT_OF(named_groups); i++) {
        const char *name = row->key.names[named_groups[i]];
        if (name)
            fprintf(file, " %s", name);
        if (name && named_groups[i] == GROUP_LINE)
            fprintf(file, ":%" PRId64, row->key.line);
    }
    fputc('\n', file);
}

static void write_text(const struct comparison *comparison, size_t changed, size_t shown,
                       FILE *file)
{
    char texts[6][CHANGE_TEXT_SIZE];
    const struct saved_sums *before = &comparison->sides[BEFORE],
                            *after = &comparison->sides[AFTER];
    fprintf(file, "from %s to %s %s: %s (%s)", count_text((uint64_t)before->total, texts[0]),
            count_text((uint64_t)after->total, texts[1]), comparison_unit(comparison),
            change_text(after->total - before->total, texts[2]),
            percent_text(before->total, after->total, texts[3]));
    if (before->duration_ns && after->duration_ns)
        fprintf(file, ", in %s and %s", duration_text((uint64_t)before->duration_ns, texts[4]),
                duration_text((uint64_t)after->duration_ns, texts[5]));
    output_end_summary(file, (uint64_t)before->lost + (uint64_t)after->lost);
    if (changed == 0) {
        fputs("no row changed\n", file);
        return;
    }
    fprintf(file, ROW_FORMAT, "before", "after", "change", "");
    for (size_t i = 0; i < COUNT_OF(named_groups); i++)
        if (comparison->form.groups & GROUP_BIT(named_groups[i]))
            fprintf(file, " %s", group_name(named_groups[i]));
    fputc('\n', file);
    for (size_t i = 0; i < shown; i++)
        write_row(comparison, comparison->rows.items[i], file);
    if (shown < changed)
        fprintf(file, ROW_FORMAT " (%zu more)\n", "", "", "", "", changed - shown);
}

static json_t *name_json(const struct compared_row *row, enum group group)
{
    const char *name = row->key.names[group];
    if (group == GROUP_LINE)
        return json_pack("{ss sI}", "file", name, "line", (json_int_t)row->key.line);
    if (group == GROUP_FUNCTION && row->function)
        return json_pack("{ss ss}", "function", row->function, "source_name", name);
    return json_pack("{ss}", group_name(group), name);
}

static json_t *count_json(bool is_there, int64_t count)
{
    return is_there ? json_integer(count) : json_null();
}

static json_t *row_json(const void *context, size_t index)
{
    const struct comparison *comparison = context;
    const struct compared_row *row = comparison->rows.items[index];
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(named_groups); i++)
        if (row->key.names[named_groups[i]])
            object = with_members(object, name_json(row, named_groups[i]));
    bool has_before = is_known(comparison, row, BEFORE),
         has_after = is_known(comparison, row, AFTER);
    return with_members(object, json_pack("{so so so}", "before",
                                          count_json(has_before, row->counts[BEFORE]), "after",
                                          count_json(has_after, row->counts[AFTER]), "change",
                                          count_json(has_before && has_after, change_of(row))));
}

static json_t *head_json(const struct comparison *comparison)
{
    const struct saved_sums *before = &comparison->sides[BEFORE],
                            *after = &comparison->sides[AFTER];
    /* clang-format off */
    return json_pack("{ss sI sI sI sI sI sI sI}",
                     "unit", comparison_unit(comparison),
                     "before", (json_int_t)before->total,
                     "after", (json_int_t)after->total,
                     "change", (json_int_t)(after->total - before->total),
                     "lost_before", (json_int_t)before->lost,
                     "lost_after", (json_int_t)after->lost,
                     "unlisted_before", (json_int_t)(before->total - before->listed),
                     "unlisted_after", (json_int_t)(after->total - after->listed));
    /* clang-format on */
}

tapvm_error *comparison_write(struct comparison *comparison, enum format format, uint64_t top,
                              FILE *file)
{
    struct set *rows = &comparison->rows;
    ARRAY_SORT(rows, largest_change_first);
    size_t changed = PARTITION_POINT(i, rows->count, change_of(rows->items[i]) != 0);
    size_t shown = top && top < changed ? top : changed;
    if (format == FORMAT_JSON)
        return output_json_report(file, head_json(comparison), shown, row_json, comparison);
    write_text(comparison, changed, shown, file);
    return NULL;
}
