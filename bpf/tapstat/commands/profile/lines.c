/* A profile as folded stacks, and as JSON. */
#include "bpf/tapstat/commands/profile/formats.h"

#include "bpf/tapstat/commands/profile/budget.h"
#include "bpf/tapstat/target/frame_output.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <string.h>

/* Its keys, its tier and its numbers. */
#define JSON_FRAME_BYTES 160
#define JSON_INLINED_BYTES 64

static void write_stack(const struct merged_node *node, FILE *file)
{
    if (node->parent->function) {
        write_stack(node->parent, file);
        fputc(';', file);
    }
    for (const char *rest = node->function->title; *rest;) {
        size_t plain = strcspn(rest, ";");
        fwrite(rest, 1, plain, file);
        rest += plain;
        if (*rest)
            fprintf(file, "\\x%02x", *rest++);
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

static size_t escaped_size(const char *text, const char *special, size_t escape_size)
{
    size_t size = strlen(text);
    for (const char *at = text; (at = strpbrk(at, special)); at++)
        size += escape_size - 1;
    return size;
}

static size_t folded_price(const struct profile_function *function)
{
    return escaped_size(function->title, ";", strlen("\\x3b")) + 1;
}

tapvm_error *write_folded(struct profile_report *report, FILE *file)
{
    struct merged merged;
    tapvm_error *error = merge_by_function(report->tree, &merged);
    if (!error)
        error = budget_fit_merged(&merged, folded_price, &report->left_out);
    if (!error)
        write_stacks_under(&merged.root, file);
    if (report->left_out > 0)
        fprintf(file, CUT_NAME " %" PRIu64 "\n", report->left_out);
    set_clear(&merged.nodes);
    return error;
}

static json_t *frame_json(const struct profile_location *location)
{
    const struct profile_function *function = location->function;
    if (function->kind != KIND_GUEST)
        return json_pack("{ss}", "function", function->title);
    struct source_frame inlined[SOURCE_MAX_FRAMES];
    for (size_t i = 0; i < location->inlined_count; i++) {
        struct profile_line line = location->inlined[i];
        inlined[i] = (struct source_frame){line.function->name, line.file, (uint32_t)line.line, 0};
    }
    return with_frame_source(json_pack("{ss ss sI sI ss}", "function", function->name, "module",
                                       function->module, "index", (json_int_t)function->index,
                                       "offset", (json_int_t)location->offset, "tier",
                                       tier_name((tapvm_tier)location->tier)),
                             &(struct frame_name){.name = function->name,
                                                  .source_name = function->source_name,
                                                  .file = location->file,
                                                  .line = location->line,
                                                  .inlined = inlined,
                                                  .inlined_count = location->inlined_count});
}

/* That of the innermost guest frame, so a host call counts for the line that made it. */
static bool write_line(const struct profile_node *node, FILE *file)
{
    while (node->parent && node->location->function->kind != KIND_GUEST &&
           node->location->function->kind != KIND_UNKNOWN)
        node = node->parent;
    const struct profile_location *location = node->location;
    json_t *members = json_pack("{ss sI}", "file", *location->file ? location->file : "unknown",
                                "line", (json_int_t)(*location->file ? location->line : 0));
    json_dumpf(members, file, JSON_EMBED);
    fputs(", ", file);
    json_decref(members);
    return members;
}

static bool write_row(const struct profile_node *innermost, bool is_by_line, FILE *file)
{
    fputc('{', file);
    bool is_whole = !is_by_line || write_line(innermost, file);
    fprintf(file, "\"samples\": %" PRIu64 ", \"frames\": [", innermost->samples);
    for (const struct profile_node *node = innermost; node && is_whole; node = node->parent) {
        json_t *frame = frame_json(node->location);
        is_whole = frame;
        json_dumpf(frame, file, 0);
        json_decref(frame);
        fputs(node->parent ? ", " : "]}", file);
    }
    return is_whole;
}

static size_t json_size(const char *text)
{
    return text ? escaped_size(text, "\"\\", 2) : 0;
}

static size_t json_price(const struct profile_location *location)
{
    const struct profile_function *function = location->function;
    size_t bytes = JSON_FRAME_BYTES + json_size(function->module) + json_size(location->file) +
                   json_size(function->kind == KIND_GUEST ? function->name : function->title) +
                   json_size(function->source_name);
    /* By line, a row may repeat the file. */
    bytes += function->file ? JSON_INLINED_BYTES + json_size(location->file) : 0;
    for (size_t i = 0; i < location->inlined_count; i++) {
        struct profile_line line = location->inlined[i];
        bytes += JSON_INLINED_BYTES + json_size(line.function->name) +
                 json_size(line.function->source_name) + json_size(line.file);
    }
    return bytes;
}

/* Piece by piece, since rows repeat their outer frames and can be far larger than the tree. */
tapvm_error *write_json(struct profile_report *report, FILE *file)
{
    tapvm_error *error = budget_fit_tree(report->tree, json_price, &report->left_out);
    if (error)
        return error;
    const struct tree_totals *totals = &report->totals;
    fprintf(file,
            "{\"total\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"truncated\": %" PRIu64
            ", \"cut\": %" PRIu64 ", \"frames\": %" PRIu64 ", \"unknown_frames\": %" PRIu64
            ", \"duration_ns\": %" PRIu64 ", \"unix_ns\": %" PRIu64
            ", \"hz\": %u, \"clock\": \"%s\", \"rows\": [",
            totals->samples, report->lost, totals->truncated, tree_cut_samples(report->tree),
            totals->frames, totals->unknown_frames, report->duration_ns, report->unix_ns,
            report->hz, report->is_wall ? "wall" : "cpu");
    const char *separator = "";
    for (size_t i = 0; i < report->tree->nodes.count; i++) {
        const struct profile_node *node = report->tree->nodes.items[i];
        if (node->samples == 0)
            continue;
        fputs(separator, file);
        separator = ", ";
        if (!write_row(node, report->tree->is_by_line, file))
            return error_out_of_memory();
    }
    fputs("]}\n", file);
    return NULL;
}

void profile_summarise(struct profile_report *report)
{
    char parts[6][QUANTITY_TEXT_SIZE];
    const struct tree_totals *totals = &report->totals;
    snprintf(report->summary, sizeof report->summary,
             "%s %s at %u Hz in %s; %s lost, %s truncated; %s of %s frames unknown",
             count_text(totals->samples, parts[0]), totals->samples == 1 ? "sample" : "samples",
             report->hz, duration_text(report->duration_ns, parts[1]),
             count_text(report->lost, parts[2]), count_text(totals->truncated, parts[3]),
             count_text(totals->unknown_frames, parts[4]), count_text(totals->frames, parts[5]));
}
