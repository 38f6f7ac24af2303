/* The graph is the one that `tapstat profile` draws, within a smaller limit. */
#include "bpf/tapstat/commands/serve/page_profile.h"

#include "bpf/tapstat/commands/profile/target.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/text.h"

#include <sys/param.h>

#define MAX_GRAPH_BYTES (1 << 20)
#define SHOWN_LINES 100
#define MAX_TEXT_BYTES 1024

/* The tree interns its texts, so the first four members are a key. */
struct hot_line {
    const char *title, *module, *file;
    uint64_t line;
    uint64_t samples, compiled;
};

static bool is_in_view(const void *context, const struct profile_node *tags)
{
    const struct view *view = context;
    char room[MAX_LABEL_BYTES + 1];
    return (!view->pid || strtoul(stack_tag(tags, TAG_PROCESS), NULL, 10) == view->pid) &&
           (!view->module ||
            strcmp(sheet_shorten(stack_tag(tags, TAG_MODULE), room), view->module) == 0) &&
           (!view->label_value || strcmp(stack_tag(tags, view->label_key), view->label_value) == 0);
}

/* For the innermost guest frame, so a host call counts for the line that made it. */
static bool add_samples(struct set *lines, const struct profile_node *innermost)
{
    const struct profile_node *node = innermost;
    while (node && node->location->function->kind != KIND_GUEST &&
           node->location->function->kind != KIND_UNKNOWN)
        node = node->parent;
    if (!node || node->location->function->kind == KIND_UNKNOWN)
        return true;
    struct profile_line source = location_line(node->location, 0);
    struct hot_line key = {.title = source.function->title,
                           .module = node->location->function->module,
                           .file = *source.file ? source.file : NULL,
                           .line = *source.file ? source.line : 0};
    struct hot_line *line = set_add(lines, &key, offsetof(struct hot_line, samples), sizeof key);
    if (!line)
        return false;
    line->samples += innermost->samples;
    line->compiled += node->location->tier == TAPVM_COMPILED ? innermost->samples : 0;
    return true;
}

static int hottest_first(const void *left_item, const void *right_item)
{
    const struct hot_line *left = *(struct hot_line *const *)left_item;
    const struct hot_line *right = *(struct hot_line *const *)right_item;
    return larger_first(left->samples, right->samples)
               ?: strcmp(left->title, right->title) ?: ASCENDING(left->line, right->line);
}

static json_t *short_json(const char *text)
{
    size_t size = text_fitting_size(text, MAX_TEXT_BYTES);
    return json_sprintf("%.*s%s", (int)size, text, text[size] ? "..." : "");
}

static json_t *lines_json(const struct tree *tree)
{
    struct set lines = {0};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < tree->nodes.count; i++) {
        const struct profile_node *node = tree->nodes.items[i];
        is_whole = node->samples == 0 || add_samples(&lines, node);
    }
    ARRAY_SORT(&lines, hottest_first);
    json_t *array = is_whole ? json_array() : NULL;
    for (size_t i = 0; i < MIN(lines.count, SHOWN_LINES); i++) {
        const struct hot_line *line = lines.items[i];
        char room[MAX_LABEL_BYTES + 1];
        // clang-format off
        array = with_item(array, json_pack("{so ss so sI sI sI}",
                                           "function", short_json(line->title),
                                           "module", sheet_shorten(line->module, room),
                                           "file", short_json(line->file ?: ""),
                                           "line", line->line,
                                           "samples", line->samples,
                                           "compiled", line->compiled));
        // clang-format on
    }
    set_clear(&lines);
    return array;
}

static tapvm_error *draw(struct profile_report *report, char **graph)
{
    size_t size;
    FILE *file = open_memstream(graph, &size);
    if (!file)
        return error_out_of_memory();
    tapvm_error *error = write_bare_flame_graph(report, MAX_GRAPH_BYTES, file);
    bool is_whole = !ferror(file);
    is_whole &= fclose(file) == 0;
    return error || is_whole ? error : error_out_of_memory();
}

tapvm_error *page_profile_write(const struct history *history, const struct view *view, FILE *file)
{
    if (!history->sampler)
        return usage_error("sampling is off; start tapstat serve with --profile");
    struct history_query query = {
        .duration_ns = HISTORY_SECONDS * NS_PER_S, .wants = is_in_view, .context = view};
    struct tree tree = {0};
    struct profile_report report;
    char *graph = NULL;
    tapvm_error *error = history_view(history, &query, &tree, &report) ?: draw(&report, &graph);
    // clang-format off
    if (!error)
        error = output_json_line(file, json_pack("{sI sI sI sb so ss}",
                                                 "samples", report.totals.samples,
                                                 "lost", report.lost,
                                                 "seconds", MIN(howmany(report.duration_ns, NS_PER_S), HISTORY_SECONDS),
                                                 "is_cut", report.left_out > 0,
                                                 "lines", lines_json(&tree),
                                                 "graph", graph));
    // clang-format on
    free(graph);
    tree_clear(&tree);
    return error;
}
