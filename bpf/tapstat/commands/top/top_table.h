/* The table of `tapstat top`: its order, its lines of text, and its JSON. */
#ifndef BPF_TAPSTAT_COMMANDS_TOP_TOP_TABLE_H
#define BPF_TAPSTAT_COMMANDS_TOP_TOP_TABLE_H

#include "bpf/programs/top.h"
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/rows.h"

struct top_row {
    struct row_key key; /* pid, id, name and module */
    struct top_counts counts;
};

/* A zeroed one is empty. */
struct top_table {
    struct rows rows;
    struct top_counts total;
    uint64_t duration_ns, unix_ns, lost;
};

enum top_order {
    BY_INSTRUCTIONS,
    BY_CALLS,
    BY_TIER,
    BY_NAME,
    TOP_ORDER_COUNT,
};

/* "instructions", "calls" … No two start with the same letter, which is the order's key. */
extern const char *const top_order_names[TOP_ORDER_COUNT + 1];

tapvm_error *top_table_add(struct top_table *table, const struct row_key *key,
                           const struct top_counts *counts);
void top_table_sort(struct top_table *table, enum top_order order);
void top_table_clear(struct top_table *table);

#define TOP_HEADING_LINE 1

/* A summary, a heading, and the first `limit` rows, or all for 0. */
void top_table_write_text(const struct top_table *table, uint64_t limit, FILE *file);
tapvm_error *top_table_write_json(const struct top_table *table, uint64_t limit, FILE *file);

#endif
