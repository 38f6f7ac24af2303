/* A profile as folded stacks, and as JSON. */
#include "bpf/tapstat/profile/formats.h"

#include "bpf/tapstat/profile/merged.h"
#include "probes/report/output.h"
#include "probes/support/text.h"

#include <inttypes.h>

static void write_stack(const struct merged_node *node, FILE *file)
{
    if (node->parent->function) {
        write_stack(node->parent, file);
        fputc(';', file);
    }
    for (const char *at = node->function->title; *at; at++) {
        if (*at == ';')
            fputs("\\x3b", file);
        else
            fputc(*at, file);
    }
}

static void write_stacks_under(const struct merged_node *parent, FILE *file)
{
    for (const struct merged_node *node = parent->first_child; node; node = node->next_sibling) {
        if (node->self) {
            write_stack(node, file);
            fprintf(file, " %" PRIu64 "\n", node->self);
        }
        write_stacks_under(node, file);
    }
}

tapvm_error *write_folded(const struct profile_report *report, FILE *file)
{
    struct merged merged;
    tapvm_error *error = merge_by_function(report->tree, &merged);
    if (!error)
        write_stacks_under(&merged.root, file);
    table_clear(&merged.nodes);
    return error;
}

static json_t *frame_json(const struct profile_location *location)
{
    const struct profile_function *function = location->function;
    if (function->kind != KIND_GUEST)
        return json_pack("{ss}", "function", function->title);
    return json_pack("{ss ss sI sI ss ss* so*}", "function", function->name, "module",
                     function->module, "index", (json_int_t)function->index, "offset",
                     (json_int_t)location->offset, "tier", tier_name((tapvm_tier)location->tier),
                     "file", *location->file ? location->file : NULL, "line",
                     *location->file ? json_integer(location->line) : NULL);
}

/* Rows share their frames, which `made` holds by the location's number less 1. */
static json_t *row_json(const struct profile_node *innermost, const json_t *made)
{
    json_t *frames = json_array();
    for (const struct profile_node *node = innermost; node; node = node->parent) {
        if (json_array_append(frames, json_array_get(made, node->location->number - 1)) != 0) {
            json_decref(frames);
            return NULL;
        }
    }
    return json_pack("{sI so}", "samples", (json_int_t)innermost->samples, "frames", frames);
}

static json_t *rows_json(const struct tree *tree)
{
    json_t *made = json_array();
    json_t *rows = json_array();
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < tree->locations.list.count; i++)
        is_whole = json_array_append_new(made, frame_json(tree->locations.list.items[i])) == 0;
    for (size_t i = 0; is_whole && i < tree->nodes.list.count; i++) {
        const struct profile_node *node = tree->nodes.list.items[i];
        is_whole = node->samples == 0 || json_array_append_new(rows, row_json(node, made)) == 0;
    }
    json_decref(made);
    if (is_whole)
        return rows;
    json_decref(rows);
    return NULL;
}

tapvm_error *write_json(const struct profile_report *report, FILE *file)
{
    const struct tree_totals *totals = &report->totals;
    /* clang-format off */
    return output_json_line(file, json_pack("{sI sI sI sI sI sI sI ss so}",
                                            "total", (json_int_t)totals->samples,
                                            "lost", (json_int_t)report->lost,
                                            "truncated", (json_int_t)totals->truncated,
                                            "frames", (json_int_t)totals->frames,
                                            "unknown_frames", (json_int_t)totals->unknown_frames,
                                            "duration_ns", (json_int_t)report->duration_ns,
                                            "hz", (json_int_t)report->hz,
                                            "clock", report->is_wall ? "wall" : "cpu",
                                            "rows", rows_json(report->tree)));
    /* clang-format on */
}
