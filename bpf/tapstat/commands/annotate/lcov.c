/* Writes line coverage as a tracefile of lcov, whose format is in the manual page geninfo(1). */
#include "bpf/tapstat/commands/annotate/annotate_formats.h"

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/command/message.h"

#include <inttypes.h>
#include <sys/param.h>

/* A function if it has a name, and otherwise a line. Each sums all the copies of it. */
struct covered {
    struct covered_key {
        const char *file, *name; /* interned */
        uint64_t line;           /* 0 for a function */
    } key;
    uint32_t line;
    uint64_t count;
};

struct coverage {
    struct set texts, items;
};

static bool add_covered(struct coverage *coverage, const char *file, uint32_t line,
                        const char *name, uint64_t count)
{
    struct covered_key key = {intern(&coverage->texts, file),
                              name ? intern(&coverage->texts, name) : NULL, name ? 0 : line};
    struct covered *item = key.file && (key.name || !name)
                               ? set_add(&coverage->items, &key, sizeof key, sizeof *item)
                               : NULL;
    if (!item)
        return false;
    item->line = item->line ? MIN(item->line, line) : line;
    item->count += count;
    return true;
}

static bool add_function(struct coverage *coverage, const struct annotation *annotation)
{
    const struct counted_function *function = annotation->function;
    /* One that was running before the window opened has been reached too. */
    uint64_t calls = MAX(annotation->calls, function->instructions > 0);
    if (annotation->start.file && annotation->start.line &&
        !add_covered(coverage, annotation->start.file, annotation->start.line,
                     shown_name(function->name, function->source_name), calls))
        return false;
    for (size_t i = 0; i < annotation->lines.count; i++) {
        const struct annotated_line *line = &annotation->lines.items[i];
        if (line->is_live && !add_covered(coverage, line->file, line->line, NULL, line->executions))
            return false;
    }
    return true;
}

/* By file; in each, the functions and then the lines. */
static int compare_covered(const void *left, const void *right)
{
    const struct covered *a = *(struct covered *const *)left, *b = *(struct covered *const *)right;
    if (a->key.file != b->key.file)
        return strcmp(a->key.file, b->key.file);
    if (!a->key.name != !b->key.name)
        return a->key.name ? -1 : 1;
    if (a->line != b->line || !a->key.name)
        return ASCENDING(a->line, b->line);
    return strcmp(a->key.name, b->key.name);
}

/* Readers of the format end a name at a comma, which would merge the forms of a generic. */
static void write_name(FILE *file, const char *name)
{
    for (; *name; name++)
        fputc(*name == ',' ? ';' : *name, file);
    fputc('\n', file);
}

static void write_record(FILE *file, const char *path, struct covered *const *items, size_t count)
{
    size_t function_count = PARTITION_POINT(i, count, items[i]->key.name), hit_count = 0;
    fprintf(file, "TN:\nSF:%s\n", path);
    for (size_t i = 0; i < function_count; i++) {
        fprintf(file, "FN:%" PRIu32 ",", items[i]->line);
        write_name(file, items[i]->key.name);
    }
    for (size_t i = 0; i < function_count; i++) {
        fprintf(file, "FNDA:%" PRIu64 ",", items[i]->count);
        write_name(file, items[i]->key.name);
        hit_count += items[i]->count > 0;
    }
    fprintf(file, "FNF:%zu\nFNH:%zu\n", function_count, hit_count);
    hit_count = 0;
    for (size_t i = function_count; i < count; i++) {
        fprintf(file, "DA:%" PRIu32 ",%" PRIu64 "\n", items[i]->line, items[i]->count);
        hit_count += items[i]->count > 0;
    }
    fprintf(file, "LF:%zu\nLH:%zu\nend_of_record\n", count - function_count, hit_count);
}

static tapvm_error *write_records(struct coverage *coverage, const struct source_texts *texts,
                                  FILE *file)
{
    ARRAY_SORT(&coverage->items, compare_covered);
    struct covered *const *items = (struct covered *const *)coverage->items.items;
    for (size_t first = 0, end = 0; first < coverage->items.count; first = end) {
        while (end < coverage->items.count && items[end]->key.file == items[first]->key.file)
            end++;
        char *path = source_path_moved(texts, items[first]->key.file);
        if (!path)
            return error_out_of_memory();
        write_record(file, path, &items[first], end - first);
        free(path);
    }
    return NULL;
}

tapvm_error *annotate_write_lcov(const struct annotate_report *report, FILE *file)
{
    struct coverage coverage = {0};
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < report->function_count; i++) {
        struct annotation annotation;
        error = annotation_make(report->functions[i], &annotation);
        if (!error && !add_function(&coverage, &annotation))
            error = error_out_of_memory();
        annotation_free(&annotation);
    }
    if (!error)
        error = write_records(&coverage, report->texts, file);
    if (report->other || report->window->lost)
        message("warning: some counts are missing, so lines that ran may show as not covered");
    set_clear(&coverage.texts);
    set_clear(&coverage.items);
    return error;
}
