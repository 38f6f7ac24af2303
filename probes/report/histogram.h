/*
 * A table of executed instructions, summed by groups and opcode, and its text and JSON forms.
 * One thread at a time uses a table.
 */
#ifndef PROBES_REPORT_HISTOGRAM_H
#define PROBES_REPORT_HISTOGRAM_H

#include "probes/report/groups.h"
#include "probes/report/output.h"

/* Only the members that the table is grouped by are read. A NULL string is "unknown". */
struct histogram_key {
    uint64_t function_id; /* with the name, so two functions of one name stay apart */
    const char *function;
    const char *source_name; /* of the function; NULL here means that it has none */
    tapvm_tier tier;
    uint32_t thread;
    uint32_t pid;
    uint32_t line; /* in `file`; with 0, that is unknown too */
    const char *file;
    const char *source;
    const char *module;
    const char *language;
    const char *opcode;
    const char *labels[MAX_GROUP_LABELS]; /* values, in the order of the groups' keys */
};

struct histogram_row {
    struct histogram_key key; /* printable strings, which the table owns; the rest is zero */
    bool is_other;
    uint64_t count;
};

struct histogram;

/* NULL without memory. */
struct histogram *histogram_new(const struct groups *groups);
struct histogram *histogram_copy(const struct histogram *histogram);
void histogram_free(struct histogram *histogram);

/* A new table has no limit. */
void histogram_limit_rows(struct histogram *histogram, size_t max_rows);

/*
 * Copies the strings. False without room or memory; the count then goes to the `(other)` row, so
 * the total stays exact.
 */
bool histogram_add(struct histogram *histogram, const struct histogram_key *key, uint64_t count);
/* For instructions whose key is not known, as when a map was full. */
void histogram_add_other(struct histogram *histogram, uint64_t count);

uint64_t histogram_total(const struct histogram *histogram);
const struct groups *histogram_groups(const struct histogram *histogram);

/* Every row, largest first and `(other)` last. Good until the table changes. */
const struct histogram_row *histogram_rows(struct histogram *histogram, size_t *count);

struct histogram_style {
    enum format format;
    size_t top;           /* JSON keeps this many rows, text this many at each level; 0 keeps all */
    uint64_t lost;        /* events that never reached the table */
    uint64_t duration_ns; /* the time that it covers, shown unless 0 */
    uint64_t unix_ns;     /* the end of that time; in JSON, unless 0 */
};

/* Writes one report, which no other thread's writes to `file` divide. It does not flush. */
tapvm_error *histogram_write(struct histogram *histogram, const struct histogram_style *style,
                             FILE *file);

#endif
