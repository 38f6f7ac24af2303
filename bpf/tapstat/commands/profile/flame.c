/*
 * A profile as a flame graph in one SVG file, with the outermost frames at the top. It is whole
 * without its script, which adds zooming and searching and also drives the live page's graph. Each
 * frame is an <svg> of its own, placed in percent, so the graph fits any window and the browser
 * clips the names.
 */
#include "bpf/tapstat/commands/profile/formats.h"

#include "bpf/tapstat/commands/profile/budget.h"
#include "bpf/tapstat/os/embed.h"
#include "probes/base/quantity.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

EMBED(flame_css, "bpf/tapstat/commands/profile/flame.css");
EMBED(flame_js, "bpf/tapstat/commands/profile/flame.js");

#define HEADER_PIXELS 86
#define ROW_PIXELS 19
#define FOOTER_PIXELS 16
/* A frame with under one sample in this many is not drawn. */
#define NARROWEST_SHARE 10000
#define SHADES 4
/* At most: a frame's markup and numbers, and the rest of the file. */
#define FRAME_BYTES 384
#define PAGE_BYTES (64 << 10)

struct drawing {
    FILE *file;
    uint64_t total;
    uint64_t fewest; /* the samples that a frame needs to be drawn */
};

/* Printable text may still hold U+FFFE and U+FFFF, which XML forbids in any form. */
static void write_text(const char *text, FILE *file)
{
    for (const char *at = text; *at; at++) {
        if (strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0) {
            fprintf(file, "\\xef\\xbf\\x%02x", (uint8_t)at[2]);
            at += 2;
        } else if (strchr("<>&\"", *at)) {
            fprintf(file, "&#%d;", *at);
        } else {
            fputc(*at, file);
        }
    }
}

static const char *class_of(const struct merged_node *node)
{
    if (!node->function || node->function->kind == KIND_LABEL)
        return "label";
    if (!is_guest_code(node->function))
        return node->function->kind == KIND_HOST ? "host" : "unknown";
    if (node->suspended == node->total)
        return "suspended";
    return 2 * node->compiled >= node->total - node->suspended ? "compiled" : "interpreted";
}

/* Tells neighbours apart. Unlike hash_bytes, it is the same for a function in every graph. */
static unsigned shade_of(const char *title)
{
    unsigned hash = 0;
    for (const char *at = title; *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    return hash % SHADES;
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 100.0;
}

static void write_details(const struct drawing *drawing, const struct merged_node *node)
{
    char total[QUANTITY_TEXT_SIZE];
    fprintf(drawing->file, "\n%s %s, %.1f%% (%.1f%% in itself)", count_text(node->total, total),
            node->total == 1 ? "sample" : "samples", percent(node->total, drawing->total),
            node->self ? percent(node->self, drawing->total) : 0.0);
    if (node->function && is_guest_code(node->function)) {
        fprintf(drawing->file, "\n%.0f%% compiled, ", percent(node->compiled, node->total));
        if (node->suspended)
            fprintf(drawing->file, "%.0f%% suspended, ", percent(node->suspended, node->total));
        fputs("in ", drawing->file);
        write_text(node->function->module, drawing->file);
    }
}

static void write_frame(const struct drawing *drawing, const struct merged_node *node,
                        uint64_t start, unsigned depth)
{
    FILE *file = drawing->file;
    const char *title = node->function ? node->function->title : "all";
    fprintf(file,
            "<svg class=\"frame %s shade%u\" x=\"%.3f%%\" y=\"%u\" width=\"%.3f%%\" height=\"%d\" "
            "data-start=\"%" PRIu64 "\" data-samples=\"%" PRIu64 "\"><title>",
            class_of(node), shade_of(title), start ? percent(start, drawing->total) : 0.0,
            depth * ROW_PIXELS, percent(node->total, drawing->total), ROW_PIXELS, start,
            node->total);
    write_text(title, file);
    write_details(drawing, node);
    fputs("</title><rect width=\"100%\" height=\"100%\" rx=\"3\"/><text x=\"5\" y=\"13.5\">", file);
    write_text(title, file);
    fputs("</text></svg>\n", file);
}

/* At most; only a byte of 0xef can start a character that write_text spells out. */
static size_t text_bytes(const char *text)
{
    size_t bytes = strlen(text);
    for (const char *at = text; (at = strpbrk(at, "<>&\"\xef")); at++)
        bytes += *at == '\xef' ? 9 : 4;
    return bytes;
}

static bool fits(const struct merged *merged, uint64_t fewest, uint64_t most_bytes)
{
    uint64_t bytes = PAGE_BYTES;
    for (size_t i = 0; bytes <= most_bytes && i < merged->nodes.count; i++) {
        const struct merged_node *node = merged->nodes.items[i];
        if (node->total >= fewest)
            bytes += FRAME_BYTES + 2 * text_bytes(node->function->title) +
                     text_bytes(node->function->module);
    }
    return bytes <= most_bytes;
}

/* Leaves out ever wider frames until the rest fit. Returns the samples that lose frames by that. */
static uint64_t choose_fewest(const struct merged *merged, struct drawing *drawing,
                              uint64_t most_bytes)
{
    uint64_t usual = MAX(howmany(drawing->total, NARROWEST_SHARE), 1);
    for (drawing->fewest = usual; !fits(merged, drawing->fewest, most_bytes);)
        drawing->fewest *= 2;
    uint64_t left_out = 0;
    for (size_t i = 0; i < merged->nodes.count; i++) {
        const struct merged_node *node = merged->nodes.items[i];
        bool is_outermost = !node->parent->function || node->parent->total >= drawing->fewest;
        if (is_outermost && node->total >= usual && node->total < drawing->fewest)
            left_out += node->total;
    }
    return left_out;
}

static void write_frames(const struct drawing *drawing, const struct merged_node *node,
                         uint64_t start, unsigned depth)
{
    write_frame(drawing, node, start, depth);
    for (const struct merged_node *child = node->first_child; child; child = child->next_sibling) {
        if (child->total >= drawing->fewest)
            write_frames(drawing, child, start, depth + 1);
        start += child->total;
    }
}

static unsigned count_rows(const struct merged_node *node, uint64_t fewest)
{
    unsigned most = 0;
    for (const struct merged_node *child = node->first_child; child; child = child->next_sibling) {
        unsigned rows = child->total >= fewest ? count_rows(child, fewest) : 0;
        most = MAX(most, rows);
    }
    return most + 1;
}

static void write_legend(FILE *file)
{
    static const char *const keys[][2] = {{"compiled", "compiled"},
                                          {"interpreted", "interpreted"},
                                          {"suspended", "suspended (Go)"},
                                          {"host", "host call"},
                                          {"label", "other"}};
    fputs("<text x=\"1%\" y=\"72\">", file);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        fprintf(file, "<tspan dx=\"%d\" class=\"key %s\">&#9632;</tspan> %s", i ? 12 : 0,
                keys[i][0], keys[i][1]);
    fputs("</text></g>\n", file);
}

static void write_header(const struct profile_report *report, unsigned rows, FILE *file)
{
    const char *heading = report->is_wall ? "Wall-clock profile" : "CPU profile";
    fprintf(file,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"100%%\" "
            "height=\"%u\">\n"
            "<title>%s</title>\n"
            "<g id=\"still\"><rect width=\"100%%\" height=\"100%%\"/>\n"
            "<text x=\"1%%\" y=\"30\" id=\"heading\">%s</text>\n"
            "<text x=\"1%%\" y=\"52\">%s%s</text>\n",
            HEADER_PIXELS + rows * ROW_PIXELS + FOOTER_PIXELS, heading, heading, report->summary,
            report->left_out ? "; cut to fit, so narrow frames are missing" : "");
    write_legend(file);
}

static tapvm_error *write_graph(struct profile_report *report, uint64_t most_bytes, bool is_bare,
                                FILE *file)
{
    struct merged merged;
    tapvm_error *error = merge_by_function(report->tree, &merged);
    if (!error) {
        struct drawing drawing = {.file = file, .total = merged.root.total};
        report->left_out = choose_fewest(&merged, &drawing, most_bytes);
        write_header(report, count_rows(&merged.root, drawing.fewest), file);
        if (!is_bare)
            fprintf(file, "<style><![CDATA[\n%s]]></style>\n", flame_css);
        fprintf(file, "<svg id=\"frames\" x=\"1%%\" y=\"%d\" width=\"98%%\">\n", HEADER_PIXELS);
        write_frames(&drawing, &merged.root, 0, 0);
        fputs("</svg>\n", file);
        if (!is_bare)
            fprintf(file, "<script><![CDATA[\n%s]]></script>\n", flame_js);
        fputs("</svg>\n", file);
    }
    set_clear(&merged.nodes);
    return error;
}

tapvm_error *write_flame_graph(struct profile_report *report, FILE *file)
{
    return write_graph(report, MAX_REPORT_BYTES, false, file);
}

tapvm_error *write_bare_flame_graph(struct profile_report *report, uint64_t most_bytes, FILE *file)
{
    return write_graph(report, most_bytes, true, file);
}
