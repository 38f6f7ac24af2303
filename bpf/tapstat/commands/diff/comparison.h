/* The counts of two saved reports, side by side and by name. */
#ifndef BPF_TAPSTAT_COMMANDS_DIFF_COMPARISON_H
#define BPF_TAPSTAT_COMMANDS_DIFF_COMPARISON_H

#include "probes/base/set.h"
#include "probes/report/groups.h"
#include "probes/report/output.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT
};

/* The groups that mean the same in every run, in the order in which they are shown. */
static const enum group named_groups[] = {GROUP_MODULE,   GROUP_LANGUAGE, GROUP_SOURCE,
                                          GROUP_FUNCTION, GROUP_LINE,     GROUP_TIER,
                                          GROUP_OPCODE};

#define GROUP_BIT(group) (1u << (group))

struct compared_row {
    struct compared_key {
        /* NULL for a group that the reports lack. A function has its author's spelling. */
        const char *names[GROUP_OPCODE + 1];
        int64_t line; /* in the file that names[GROUP_LINE] is */
    } key;
    const char *function; /* the released spelling, if the key has a source name */
    int64_t counts[SIDE_COUNT];
};

/* What all the reports in one file must agree in, and both files too. */
struct report_form {
    enum report_kind {
        REPORT_NONE,
        REPORT_HIST,
        REPORT_CPU,
        REPORT_WALL
    } kind;
    int64_t hz;
    bool has_rows;
    unsigned groups; /* known only with rows */
};

/* The sums of one file's reports. */
struct saved_sums {
    const char *name;
    int64_t total, lost, duration_ns;
    int64_t listed;  /* in rows; --top leaves it below the total */
    int64_t unnamed; /* in rows that stand for what had no room */
};

/* A zeroed one is empty. */
struct comparison {
    bool keeps_opcodes; /* even beside other groups */
    struct report_form form;
    struct saved_sums sides[SIDE_COUNT];
    struct set rows, texts;
};

/* Adds every report in the file, which is standard input for "-". */
tapvm_error *comparison_read(struct comparison *comparison, enum side side, const char *path);

/* Sorts the rows, and writes the first `top` of those that changed, or all of them for 0. */
tapvm_error *comparison_write(struct comparison *comparison, enum format format, uint64_t top,
                              FILE *file);

static inline const char *comparison_unit(const struct comparison *comparison)
{
    return comparison->form.kind == REPORT_HIST ? "instructions" : "samples";
}

#endif
