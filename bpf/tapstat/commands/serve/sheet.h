/* Rows of numbers, found by a few labels: the store behind both the metrics and the page. */
#ifndef BPF_TAPSTAT_COMMANDS_SERVE_SHEET_H
#define BPF_TAPSTAT_COMMANDS_SERVE_SHEET_H

#include "bpf/tapstat/session/rows.h"
#include "probes/base/label.h"
#include "probes/report/output.h"

#define MAX_LABELS 3

/* Printable texts. The first MAX_LABELS are cut by label_shorten. */
#define LABELS(...) ((struct row_key){.texts = {__VA_ARGS__}})

/* The texts after those, or NULL. See struct module_labels. */
enum {
    SERIES_LABELS = MAX_LABELS, /* as they stand in a series: `,tenant="acme"` */
    ALL_LABELS,
};

struct sheet_row {
    struct row_key labels;
    uint64_t values[];
};

/* Set `value_count` and zero the rest. */
struct sheet {
    size_t value_count;
    struct rows rows;
};

/* A text as a row's label has it. */
const char *sheet_shorten(const char *text, char room[static MAX_LABEL_BYTES + 1]);

/* Adds a row of zeroes if there is none and `may_add`. NULL if not, or without memory. */
struct sheet_row *sheet_find(struct sheet *sheet, struct row_key labels, bool may_add);

/* Puts the rows with the largest first value in front. */
void sheet_sort(struct sheet *sheet);

static inline size_t sheet_count(const struct sheet *sheet)
{
    return sheet->rows.all.count;
}

static inline struct sheet_row *sheet_at(const struct sheet *sheet, size_t index)
{
    return sheet->rows.all.items[index];
}

#endif
