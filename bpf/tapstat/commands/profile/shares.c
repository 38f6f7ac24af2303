/* A profile as a table of functions, or of lines, by their own and their total share. */
#include "bpf/tapstat/commands/profile/formats.h"

#include "bpf/tapstat/commands/profile/budget.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"

#define ROW_BYTES 64

struct share {
    const char *title;
    uint64_t self, total;
    size_t open_calls; /* on the way from the root to the node that is being added */
};

struct table {
    struct profile_report *report;
    FILE *file;
    uint64_t samples;
    size_t bytes;
};

static bool add_shares(struct set *shares, const struct merged_node *node)
{
    struct share *share =
        set_add(shares, (const void *)&node->title, sizeof node->title, sizeof *share);
    if (!share)
        return false;
    share->self += node->self;
    /* The outermost call of a recursion holds the others. */
    if (share->open_calls++ == 0)
        share->total += node->total;
    bool is_whole = true;
    for (node = node->first_child; is_whole && node; node = node->next_sibling)
        is_whole = add_shares(shares, node);
    share->open_calls--;
    return is_whole;
}

static int largest_first(const void *left_item, const void *right_item)
{
    const struct share *left = *(struct share *const *)left_item;
    const struct share *right = *(struct share *const *)right_item;
    if (left->self != right->self)
        return ASCENDING(right->self, left->self);
    if (left->total != right->total)
        return ASCENDING(right->total, left->total);
    return strcmp(left->title, right->title);
}

static void write_share(const struct table *table, uint64_t samples)
{
    char count[QUANTITY_TEXT_SIZE];
    fprintf(table->file, "%6.1f%% %9s  ", 100.0 * (double)samples / (double)table->samples,
            count_text(samples, count));
}

static void write_heading(const struct merged_node *group, FILE *file)
{
    if (group->depth > 1)
        write_heading(group->parent, file);
    fprintf(file, "%s%s", group->depth > 1 ? " " : "", group->title);
}

static void write_rows(struct table *table, const struct merged_node *group, struct set *shares)
{
    struct profile_report *report = table->report;
    if (group->depth > 0) {
        write_heading(group, table->file);
        fputc('\n', table->file);
    }
    fprintf(table->file, "%7s %9s  %7s %9s  %s\n", "self", "samples", "total", "samples",
            report->tree->is_by_line ? "line" : "function");
    ARRAY_SORT(shares, largest_first);
    size_t shown = 0;
    for (size_t i = 0; i < shares->count && (!report->top || i < report->top); i++) {
        const struct share *share = shares->items[i];
        table->bytes += ROW_BYTES + strlen(share->title);
        if (table->bytes > MAX_REPORT_BYTES) {
            report->left_out += share->self;
            continue;
        }
        write_share(table, share->self);
        write_share(table, share->total);
        fprintf(table->file, "%s\n", share->title);
        shown++;
    }
    if (shown < shares->count)
        fprintf(table->file, "%38s(%zu more)\n", "", shares->count - shown);
    fputc('\n', table->file);
}

static bool is_group(const struct table *table, const struct merged_node *node)
{
    return node->depth <= table->report->group_count && node->function->kind == KIND_LABEL &&
           node->self == 0;
}

/* One table for each group that has stacks of its own. */
static bool write_groups(struct table *table, const struct merged_node *group)
{
    struct set shares = {0};
    bool is_whole = true;
    for (const struct merged_node *node = group->first_child; is_whole && node;
         node = node->next_sibling)
        is_whole = is_group(table, node) ? write_groups(table, node) : add_shares(&shares, node);
    if (is_whole && shares.count > 0)
        write_rows(table, group, &shares);
    set_clear(&shares);
    return is_whole;
}

tapvm_error *write_table(struct profile_report *report, FILE *file)
{
    struct merged merged;
    tapvm_error *error = merge_by_function(report->tree, &merged);
    struct table table = {.report = report, .file = file, .samples = merged.root.total};
    if (!error && !write_groups(&table, &merged.root))
        error = error_out_of_memory();
    set_clear(&merged.nodes);
    return error;
}
