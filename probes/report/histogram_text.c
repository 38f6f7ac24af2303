/*
 * Writes a histogram as a tree. Names come last, so none can push a column aside, whatever its
 * length or script:
 *
 *     count   share                        function > opcode
 *       900   90.0%  ██████████████████    fib
 *       600   60.0%  ████████████            local.get
 */
#include "probes/report/histogram_rows.h"

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BAR_COLUMNS 20
#define INDENT_COLUMNS 2

struct page {
    FILE *file;
    const struct groups *groups;
    size_t top;
    uint64_t total;
    int count_columns;
    ARRAY(struct cell) namesakes; /* the functions that share a name with another, sorted */
};

/* The rows that agree in one group. */
struct branch {
    struct cell cell;
    struct histogram_row *rows;
    size_t row_count;
    uint64_t count;
};

static int compare_in_group(const void *a, const void *b, void *group)
{
    return cells_compare(cell_of(a, *(enum group *)group), cell_of(b, *(enum group *)group));
}

static int compare_cells(const void *a, const void *b)
{
    return cells_compare(*(const struct cell *)a, *(const struct cell *)b);
}

/* Names are interned, so this brings equal ones together. */
static int compare_name_addresses(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct branch *)left)->cell.text;
    uintptr_t b = (uintptr_t)((const struct branch *)right)->cell.text;
    return ASCENDING(a, b);
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct branch *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : cells_compare(a->cell, b->cell);
}

/* Reorders at least one row into branches, sorted by their cells. NULL without memory. */
static struct branch *split(struct histogram_row *rows, size_t row_count, enum group group,
                            size_t *branch_count)
{
    struct branch *branches = calloc(row_count, sizeof *branches);
    if (!branches)
        return NULL;
    qsort_r(rows, row_count, sizeof *rows, compare_in_group, &group);
    size_t count = 0;
    for (size_t i = 0; i < row_count; i++) {
        struct cell cell = cell_of(&rows[i], group);
        if (count == 0 || cells_compare(cell, branches[count - 1].cell) != 0)
            branches[count++] = (struct branch){.cell = cell, .rows = &rows[i]};
        branches[count - 1].row_count++;
        branches[count - 1].count += rows[i].count;
    }
    *branch_count = count;
    return branches;
}

static bool find_namesakes(struct page *page, struct histogram_row *rows, size_t row_count)
{
    size_t count;
    struct branch *functions = split(rows, row_count, GROUP_FUNCTION, &count);
    if (!functions)
        return false;
    qsort(functions, count, sizeof *functions, compare_name_addresses);
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < count; i++) {
        const char *name = functions[i].cell.text;
        if ((i > 0 && functions[i - 1].cell.text == name) ||
            (i + 1 < count && functions[i + 1].cell.text == name))
            has_memory = ARRAY_PUSH(&page->namesakes, functions[i].cell);
    }
    free(functions);
    ARRAY_SORT(&page->namesakes, compare_cells);
    return has_memory;
}

static void write_bar(FILE *file, double share)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    unsigned left = (unsigned)(share * BAR_COLUMNS * 8 + 0.5);
    for (int column = 0; column < BAR_COLUMNS; column++) {
        unsigned filled = left < 8 ? left : 8;
        fputs(eighths[filled], file);
        left -= filled;
    }
}

/* All of a line but its name. */
static void write_figures(const struct page *page, uint64_t count, size_t level)
{
    char text[QUANTITY_TEXT_SIZE];
    double share = (double)count / (double)page->total;
    char percent[sizeof "100.0%"];
    text_format(percent, sizeof percent, "%5.1f%%", 100 * share);
    fprintf(page->file, "%*s  %s  ", page->count_columns, count_text(count, text), percent);
    write_bar(page->file, share);
    fprintf(page->file, "  %*s", (int)level * INDENT_COLUMNS, "");
}

static void write_name(const struct page *page, enum group group, struct cell cell)
{
    if (!cell.text)
        fprintf(page->file, "%s %" PRIu64 "\n", group_name(group), cell.number);
    else if (group >= GROUP_LABEL && !*cell.text)
        fprintf(page->file, "(no %s)\n", groups_name(page->groups, group));
    else if (group == GROUP_LINE && cell.number)
        fprintf(page->file, "%s:%" PRIu64 "\n", cell.text, cell.number);
    else if (group == GROUP_FUNCTION && page->namesakes.count > 0 &&
             bsearch(&cell, page->namesakes.items, page->namesakes.count, sizeof cell,
                     compare_cells))
        fprintf(page->file, "%s (id 0x%" PRIx64 ")\n", cell.text, cell.number);
    else
        fprintf(page->file, "%s\n", cell.text);
}

static void write_remainder(const struct page *page, const struct branch *branches, size_t count,
                            size_t level)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += branches[i].count;
    write_figures(page, sum, level);
    fprintf(page->file, "(%zu more)\n", count);
}

/* False without memory. */
static bool write_level(const struct page *page, struct histogram_row *rows, size_t row_count,
                        size_t level)
{
    enum group group = group_at(page->groups, level);
    size_t count;
    struct branch *branches = split(rows, row_count, group, &count);
    if (!branches)
        return false;
    qsort(branches, count, sizeof *branches, compare_largest_first);
    size_t shown = page->top && page->top < count ? page->top : count;
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < shown; i++) {
        write_figures(page, branches[i].count, level);
        write_name(page, group, branches[i].cell);
        if (level + 1 < level_count(page->groups))
            has_memory = write_level(page, branches[i].rows, branches[i].row_count, level + 1);
    }
    if (shown < count)
        write_remainder(page, branches + shown, count - shown, level);
    free(branches);
    return has_memory;
}

static bool write_tree(struct page *page, const struct histogram_row *rows, size_t count)
{
    struct histogram_row *copy = calloc(count, sizeof *copy);
    if (!copy)
        return false;
    memcpy(copy, rows, count * sizeof *copy);
    bool has_memory =
        (!groups_have(page->groups, GROUP_FUNCTION) || find_namesakes(page, copy, count)) &&
        write_level(page, copy, count, 0);
    free(page->namesakes.items);
    free(copy);
    return has_memory;
}

static void write_summary(const struct page *page, const struct histogram_style *style)
{
    char text[QUANTITY_TEXT_SIZE];
    fprintf(page->file, "%s instruction%s", count_text(page->total, text),
            page->total == 1 ? "" : "s");
    if (style->duration_ns)
        fprintf(page->file, " in %s", duration_text(style->duration_ns, text));
    output_end_summary(page->file, style->lost);
}

static void write_heading(const struct page *page)
{
    fprintf(page->file, "%*s  %6s  %*s  ", page->count_columns, "count", "share", BAR_COLUMNS, "");
    for (size_t level = 0; level < level_count(page->groups); level++)
        fprintf(page->file, "%s%s", level ? " > " : "",
                groups_name(page->groups, group_at(page->groups, level)));
    fputc('\n', page->file);
}

static int count_columns(uint64_t total)
{
    char text[QUANTITY_TEXT_SIZE];
    size_t widest = strlen(count_text(total, text));
    return (int)(widest > strlen("count") ? widest : strlen("count"));
}

tapvm_error *histogram_write_text(struct histogram *histogram, const struct histogram_style *style,
                                  FILE *file)
{
    struct page page = {
        .file = file,
        .groups = histogram_groups(histogram),
        .top = style->top,
        .total = histogram_total(histogram),
        .count_columns = count_columns(histogram_total(histogram)),
    };
    size_t count;
    const struct histogram_row *rows = histogram_rows(histogram, &count);
    const struct histogram_row *other = count && rows[count - 1].is_other ? &rows[--count] : NULL;

    flockfile(file);
    write_summary(&page, style);
    if (page.total)
        write_heading(&page);
    bool has_memory = count == 0 || write_tree(&page, rows, count);
    if (other) {
        write_figures(&page, other->count, 0);
        fputs(OTHER_NAME "\n", file);
    }
    if (page.total)
        fputc('\n', file);
    funlockfile(file);
    return has_memory ? NULL : error_out_of_memory();
}
