/* Sums counts by key. Strings are interned, so a long name is stored once for all its rows. */
#include "probes/report/histogram_rows.h"

#include "probes/base/array.h"
#include "probes/base/intern.h"
#include "probes/base/text.h"

#include <stdlib.h>
#include <string.h>

struct histogram {
    struct groups groups;
    struct set strings;
    struct set rows;
    ARRAY(struct histogram_row) sorted; /* always has room for every row and `(other)` */
    bool is_sorted;
    size_t max_rows;
    uint64_t total;
    uint64_t other;
};

/* The table's one printable copy of `text`; NULL without room or memory. */
static const char *keep_text(struct histogram *histogram, const char *text)
{
    text = text ? text : "unknown";
    const char *copy = set_find(&histogram->strings, text, strlen(text));
    size_t room_bytes = histogram->rows.count < histogram->max_rows ? SIZE_MAX : 0;
    return copy ? copy : intern_printable(&histogram->strings, text, room_bytes);
}

static bool keep_member(struct histogram *histogram, enum group group,
                        const struct histogram_key *given, struct histogram_key *kept)
{
    switch (group) {
    case GROUP_FUNCTION:
        kept->function_id = given->function_id;
        if (given->source_name && !(kept->source_name = keep_text(histogram, given->source_name)))
            return false;
        return (kept->function = keep_text(histogram, given->function));
    case GROUP_TIER:
        kept->tier = given->tier;
        return true;
    case GROUP_THREAD:
        kept->thread = given->thread;
        return true;
    case GROUP_PROCESS:
        kept->pid = given->pid;
        return true;
    case GROUP_LINE:
        kept->line = given->file ? given->line : 0;
        return (kept->file = keep_text(histogram, kept->line ? given->file : NULL));
    case GROUP_SOURCE:
        return (kept->source = keep_text(histogram, given->source));
    case GROUP_MODULE:
        return (kept->module = keep_text(histogram, given->module));
    case GROUP_LANGUAGE:
        return (kept->language = keep_text(histogram, given->language));
    case GROUP_OPCODE:
        return (kept->opcode = keep_text(histogram, given->opcode));
    default:
        kept->labels[group - GROUP_LABEL] =
            keep_text(histogram, given->labels[group - GROUP_LABEL]);
        return kept->labels[group - GROUP_LABEL];
    }
}

/* NULL without room or memory. */
static struct histogram_row *row_for(struct histogram *histogram, const struct histogram_key *given)
{
    struct histogram_key key = {0};
    for (size_t level = 0; level < level_count(&histogram->groups); level++)
        if (!keep_member(histogram, group_at(&histogram->groups, level), given, &key))
            return NULL;
    if (!ARRAY_RESERVE(&histogram->sorted, histogram->rows.count + 2))
        return NULL;
    return set_add_within(&histogram->rows, histogram->max_rows, &key, sizeof key,
                          sizeof(struct histogram_row));
}

struct histogram *histogram_new(const struct groups *groups)
{
    struct histogram *histogram = calloc(1, sizeof *histogram);
    if (!histogram || !ARRAY_RESERVE(&histogram->sorted, 1)) {
        free(histogram);
        return NULL;
    }
    histogram->groups = *groups;
    histogram->max_rows = SIZE_MAX;
    return histogram;
}

void histogram_limit_rows(struct histogram *histogram, size_t max_rows)
{
    histogram->max_rows = max_rows;
}

struct histogram *histogram_copy(const struct histogram *histogram)
{
    struct histogram *copy = histogram_new(&histogram->groups);
    if (!copy)
        return NULL;
    for (size_t i = 0; i < histogram->rows.count; i++) {
        const struct histogram_row *row = histogram->rows.items[i];
        histogram_add(copy, &row->key, row->count);
    }
    histogram_add_other(copy, histogram->other);
    return copy;
}

void histogram_free(struct histogram *histogram)
{
    if (!histogram)
        return;
    set_clear(&histogram->strings);
    set_clear(&histogram->rows);
    free(histogram->sorted.items);
    free(histogram);
}

static void add_to(struct histogram *histogram, uint64_t *sum, uint64_t count)
{
    *sum += count;
    histogram->total += count;
    histogram->is_sorted = false;
}

bool histogram_add(struct histogram *histogram, const struct histogram_key *key, uint64_t count)
{
    struct histogram_row *row = count ? row_for(histogram, key) : NULL;
    add_to(histogram, row ? &row->count : &histogram->other, count);
    return row || count == 0;
}

void histogram_add_other(struct histogram *histogram, uint64_t count)
{
    add_to(histogram, &histogram->other, count);
}

uint64_t histogram_total(const struct histogram *histogram)
{
    return histogram->total;
}

const struct groups *histogram_groups(const struct histogram *histogram)
{
    return &histogram->groups;
}

struct cell cell_of(const struct histogram_row *row, enum group group)
{
    const struct histogram_key *key = &row->key;
    switch (group) {
    case GROUP_FUNCTION:
        return (struct cell){shown_name(key->function, key->source_name), key->function_id};
    case GROUP_TIER:
        return (struct cell){.text = row->is_other ? OTHER_NAME : tier_name(key->tier)};
    case GROUP_THREAD:
        return (struct cell){.number = key->thread};
    case GROUP_PROCESS:
        return (struct cell){.number = key->pid};
    case GROUP_LINE:
        return (struct cell){key->file, key->line};
    case GROUP_SOURCE:
        return (struct cell){.text = key->source};
    case GROUP_MODULE:
        return (struct cell){.text = key->module};
    case GROUP_LANGUAGE:
        return (struct cell){.text = key->language};
    case GROUP_OPCODE:
        return (struct cell){.text = key->opcode};
    default:
        return (struct cell){.text = row->is_other ? OTHER_NAME : key->labels[group - GROUP_LABEL]};
    }
}

/* Numbers go first, since reading the names of many functions misses the cache. */
int cells_compare(struct cell a, struct cell b)
{
    if (a.number != b.number)
        return a.number > b.number ? 1 : -1;
    return a.text != b.text && a.text && b.text ? strcmp(a.text, b.text) : 0;
}

static int compare_largest_first(const void *left, const void *right, void *data)
{
    const struct histogram_row *a = left, *b = right;
    const struct groups *groups = data;
    int order = (a->count < b->count) - (a->count > b->count);
    for (size_t level = 0; !order && level < level_count(groups); level++) {
        enum group group = group_at(groups, level);
        order = cells_compare(cell_of(a, group), cell_of(b, group));
    }
    return order;
}

static void sort_rows(struct histogram *histogram)
{
    struct histogram_row *rows = histogram->sorted.items;
    size_t count = histogram->rows.count;
    for (size_t i = 0; i < count; i++)
        rows[i] = *(const struct histogram_row *)histogram->rows.items[i];
    qsort_r(rows, count, sizeof *rows, compare_largest_first, &histogram->groups);
    if (histogram->other)
        rows[count++] = (struct histogram_row){
            .key = {.function = OTHER_NAME,
                    .file = OTHER_NAME,
                    .source = OTHER_NAME,
                    .module = OTHER_NAME,
                    .language = OTHER_NAME,
                    .opcode = OTHER_NAME},
            .is_other = true,
            .count = histogram->other,
        };
    histogram->sorted.count = count;
    histogram->is_sorted = true;
}

const struct histogram_row *histogram_rows(struct histogram *histogram, size_t *count)
{
    if (!histogram->is_sorted)
        sort_rows(histogram);
    *count = histogram->sorted.count;
    return histogram->sorted.items;
}
