/* A histogram's rows seen group by group: what sorting and both written forms share. */
#ifndef PROBES_REPORT_HISTOGRAM_ROWS_H
#define PROBES_REPORT_HISTOGRAM_ROWS_H

#include "probes/report/histogram.h"

/* A row's value in one group: text, a number, a function's name and id, or a file and line. */
struct cell {
    const char *text;
    uint64_t number;
};

struct cell cell_of(const struct histogram_row *row, enum group group);
int cells_compare(struct cell a, struct cell b);

static inline size_t level_count(const struct groups *groups)
{
    return groups->count + !groups->is_flat;
}

/* Levels run from 0, the outermost, to groups->count, the opcode. */
static inline enum group group_at(const struct groups *groups, size_t level)
{
    return level < groups->count ? groups->items[level] : GROUP_OPCODE;
}

tapvm_error *histogram_write_text(struct histogram *histogram, const struct histogram_style *style,
                                  FILE *file);

#endif
