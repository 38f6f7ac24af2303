/*
 * Writes each function's source beside its figures. The text comes last, so that it can push no
 * column aside:
 *
 *     executions  instructions  samples   line  /src/fib.c
 *         21,891       525,384    34.5%      3      if (n < 2)
 */
#include "bpf/tapstat/commands/annotate/annotate_formats.h"

#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

/* Longer stretches without code are left out: within the function's own lines, and elsewhere. */
#define MAX_OWN_GAP 100
#define MAX_INLINED_GAP 1
#define SHARE_TEXT_SIZE 16

struct listing_page {
    const struct annotate_report *report;
    const struct annotation *annotation;
    FILE *file;
    int columns; /* of each count */
    bool has_lacked_source;
};

static const char *share_text(const struct listing_page *page, uint64_t samples,
                              char text[static SHARE_TEXT_SIZE])
{
    text[0] = '\0';
    if (samples)
        text_format(text, SHARE_TEXT_SIZE, "%.1f%%",
                    100 * (double)samples / (double)page->report->samples);
    return text;
}

static void write_columns(const struct listing_page *page, const char *executions,
                          const char *instructions, const char *samples, const char *line)
{
    fprintf(page->file, "%*s  %*s  %7s  %5s", page->columns, executions, page->columns,
            instructions, samples, line);
}

/* `line` is NULL for one without code. `text` is NULL for the code without a line. */
static void write_line(const struct listing_page *page, const struct annotated_line *line,
                       const struct source_text *text, uint32_t number)
{
    char executions[QUANTITY_TEXT_SIZE] = "", instructions[QUANTITY_TEXT_SIZE] = "";
    char share[SHARE_TEXT_SIZE], digits[QUANTITY_TEXT_SIZE] = "";
    if (line && line->is_live)
        count_text(line->executions, executions);
    if (line && line->step_count)
        count_text(line->instructions, instructions);
    if (number)
        snprintf(digits, sizeof digits, "%" PRIu32, number);
    write_columns(page, executions, instructions, share_text(page, line ? line->samples : 0, share),
                  digits);
    char *source = text ? source_line(text, number) : NULL;
    if (!text)
        fputs("  (no line)", page->file);
    else if (source && *source)
        fprintf(page->file, "  %s", source);
    fputc('\n', page->file);
    free(source);
}

static void write_steps(const struct listing_page *page, const struct annotated_line *line)
{
    const struct wasm_module *wasm = page->annotation->function->key.wasm;
    for (uint32_t i = 0; page->report->with_instructions && i < line->step_count; i++) {
        const struct annotated_step *step = &page->annotation->steps[line->first_step + i];
        char count[QUANTITY_TEXT_SIZE], share[SHARE_TEXT_SIZE], immediates[IMMEDIATES_TEXT_SIZE];
        const char *opcode = annotated_step_text(page->annotation, step, immediates);
        write_columns(page, "", count_text(step->count, count),
                      share_text(page, step->samples, share), "");
        fprintf(page->file, "    %06" PRIx32 ": %s%s%s", step->offset, opcode,
                *immediates ? " " : "", immediates);
        char *callee = wasm && opcode_is_direct_call(step->instruction->opcode)
                           ? wasm_function_name(wasm, step->instruction->index)
                           : NULL;
        if (callee)
            fprintf(page->file, " <%s>",
                    shown_name(callee, wasm_function_source_name(wasm, step->instruction->index)));
        free(callee);
        fputc('\n', page->file);
    }
}

static void write_gap(const struct listing_page *page, const struct source_text *text,
                      uint32_t before, uint32_t after, uint32_t most)
{
    if (text->failure || after - before <= 1)
        return;
    if (after - before - 1 > most || after > source_line_count(text)) {
        write_columns(page, "", "", "", "...");
        fputc('\n', page->file);
        return;
    }
    for (uint32_t number = before + 1; number < after; number++)
        write_line(page, NULL, text, number);
}

/* The lines are all of one file. */
static tapvm_error *write_file(struct listing_page *page, const struct annotated_line *lines,
                               size_t count)
{
    struct source_texts *texts = page->report->texts;
    const struct source_text *text =
        source_text_of(texts, page->annotation->function->pid, lines->file);
    char *path = source_path_moved(texts, lines->file);
    if (!text || !path) {
        free(path);
        return error_out_of_memory();
    }
    write_columns(page, "executions", "instructions", "samples", "line");
    fprintf(page->file, "  %s", path);
    free(path);
    if (text->failure)
        fprintf(page->file, " (no source: %s)", tapvm_error_message(text->failure));
    else if (lines[count - 1].line > source_line_count(text))
        fputs(" (too short, so it is not the file that was compiled)", page->file);
    fputc('\n', page->file);
    page->has_lacked_source |= text->failure != NULL;

    size_t own_end = count;
    while (own_end > 0 && !lines[own_end - 1].is_own)
        own_end--;
    bool is_within_own = false;
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            write_gap(page, text, lines[i - 1].line, lines[i].line,
                      is_within_own && i < own_end ? MAX_OWN_GAP : MAX_INLINED_GAP);
        is_within_own |= lines[i].is_own;
        write_line(page, &lines[i], text, lines[i].line);
        write_steps(page, &lines[i]);
    }
    return NULL;
}

static void write_counted(FILE *file, const char *before, uint64_t count, const char *noun)
{
    char text[QUANTITY_TEXT_SIZE];
    fprintf(file, "%s%s %s%s", before, count_text(count, text), noun, count == 1 ? "" : "s");
}

static tapvm_error *write_function(struct listing_page *page)
{
    const struct annotation *annotation = page->annotation;
    const struct counted_function *function = annotation->function;
    fprintf(page->file, "\n%s in %s", shown_name(function->name, function->source_name),
            function->key.module);
    write_counted(page->file, ": ", annotation->calls, "call");
    write_counted(page->file, ", ", function->instructions, "instruction");
    write_counted(page->file, ", ", function->samples, "sample");
    fputc('\n', page->file);

    const struct annotated_line *lines = annotation->lines.items;
    size_t first = 0, count = annotation->lines.count;
    for (size_t end = 0; first < count && lines[first].file; first = end) {
        while (end < count && lines[end].file && strcmp(lines[end].file, lines[first].file) == 0)
            end++;
        tapvm_error *error = write_file(page, &lines[first], end - first);
        if (error)
            return error;
    }
    if (first == 0) {
        write_columns(page, "executions", "instructions", "samples", "line");
        fputc('\n', page->file);
    }
    if (first < count && (first == 0 || lines[first].instructions || lines[first].samples ||
                          page->report->with_instructions)) {
        write_line(page, &lines[first], NULL, 0);
        write_steps(page, &lines[first]);
    }
    return NULL;
}

tapvm_error *annotate_write_text(const struct annotate_report *report, FILE *file)
{
    char text[QUANTITY_TEXT_SIZE];
    size_t columns = MAX(strlen(count_text(report->instructions, text)), strlen("instructions"));
    struct listing_page page = {.report = report, .file = file, .columns = (int)columns};
    write_counted(file, "", report->instructions, "instruction");
    write_counted(file, " and ", report->samples, "sample");
    fprintf(file, " in %s", duration_text(report->window->duration_ns, text));
    if (report->other)
        fprintf(file, "; %s instructions are in no function below",
                count_text(report->other, text));
    output_end_summary(file, report->window->lost);

    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < report->function_count && !ferror(file); i++) {
        struct annotation annotation;
        page.annotation = &annotation;
        error = annotation_make(report->functions[i], &annotation);
        if (!error)
            error = write_function(&page);
        annotation_free(&annotation);
    }
    if (page.has_lacked_source)
        fputs("\n--source-dir OLD=NEW finds sources that have moved.\n", file);
    fputc('\n', file);
    return error;
}
