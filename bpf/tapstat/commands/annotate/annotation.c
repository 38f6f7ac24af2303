/* Deals a function's counts and samples out to its instructions, and sums those by line. */
#include "bpf/tapstat/commands/annotate/annotation.h"

#include "bpf/tapstat/commands/annotate/line_blocks.h"
#include "probes/base/error.h"

#include <sys/param.h>

/* The last that starts at or before `offset`, or else the first. */
static size_t step_at(const struct flow_graph *graph, uint32_t offset)
{
    size_t count =
        PARTITION_POINT(i, graph->step_count, graph->steps[i].instruction.offset <= offset);
    return count ? count - 1 : 0;
}

/* A run raises the count at its start and lowers it past its end, so its length costs nothing. */
static void count_steps(struct annotation *annotation)
{
    const struct counted_function *function = annotation->function;
    const struct flow_graph *graph = &annotation->graph;
    struct annotated_step *steps = annotation->steps;
    for (size_t i = 0; i < function->runs.count; i++) {
        const struct counted_run *run = &function->runs.items[i];
        size_t first = step_at(graph, run->offset);
        steps[first].count += run->count;
        steps[MIN(first + run->instructions, graph->step_count)].count -= run->count;
    }
    for (size_t i = 0; i < graph->step_count; i++) {
        steps[i].instruction = &graph->steps[i].instruction;
        steps[i + 1].count += steps[i].count;
    }
    for (size_t i = 0; i < function->sampled.count; i++)
        steps[step_at(graph, function->sampled.items[i].offset)].samples +=
            function->sampled.items[i].samples;
}

/* Two units of DWARF may each have a copy of one path. */
static int compare_files(const char *a, const char *b, const char *own)
{
    if (a == b || !a || !b)
        return !a - !b;
    int order = strcmp(a, b);
    if (order == 0 || !own)
        return order;
    return strcmp(a, own) == 0 ? -1 : strcmp(b, own) == 0 ? 1 : order;
}

static int compare_steps(const void *left, const void *right, void *own_file)
{
    const struct annotated_step *a = left, *b = right;
    int order = compare_files(a->file, b->file, own_file);
    if (order == 0)
        order = ASCENDING(a->line, b->line);
    return order ? order : ASCENDING(a->instruction->offset, b->instruction->offset);
}

static int compare_lines(const void *left, const void *right, void *own_file)
{
    const struct annotated_line *a = left, *b = right;
    int order = compare_files(a->file, b->file, own_file);
    return order ? order : ASCENDING(a->line, b->line);
}

static bool add_lines_of_steps(struct annotation *annotation)
{
    void *own_file = (void *)annotation->start.file;
    struct annotated_step *steps = annotation->steps;
    qsort_r(steps, annotation->graph.step_count, sizeof *steps, compare_steps, own_file);
    for (uint32_t i = 0; i < annotation->graph.step_count;) {
        struct annotated_line line = {
            .file = steps[i].file, .line = steps[i].line, .first_step = i};
        for (; i < annotation->graph.step_count && steps[i].line == line.line &&
               compare_files(steps[i].file, line.file, NULL) == 0;
             i++) {
            line.instructions += steps[i].count;
            line.samples += steps[i].samples;
            line.step_count++;
        }
        if (!ARRAY_PUSH(&annotation->lines, line))
            return false;
    }
    return true;
}

static void merge_lines(struct annotation *annotation)
{
    struct annotated_line *lines = annotation->lines.items;
    qsort_r(lines, annotation->lines.count, sizeof *lines, compare_lines,
            (void *)annotation->start.file);
    size_t last = 0;
    for (size_t i = 1; i < annotation->lines.count; i++) {
        if (compare_lines(&lines[last], &lines[i], NULL) != 0) {
            lines[++last] = lines[i];
            continue;
        }
        lines[last].is_own |= lines[i].is_own;
        lines[last].is_live |= lines[i].is_live;
        lines[last].executions += lines[i].executions;
        lines[last].instructions += lines[i].instructions;
        lines[last].samples += lines[i].samples;
        /* Only one of them has steps. */
        lines[last].first_step += lines[i].first_step;
        lines[last].step_count += lines[i].step_count;
    }
    annotation->lines.count = last + 1;
}

tapvm_error *annotation_make(const struct counted_function *function, struct annotation *annotation)
{
    const struct wasm_module *wasm = function->key.wasm;
    uint32_t index = (uint32_t)function->key.index;
    *annotation = (struct annotation){.function = function,
                                      .start = wasm_source(wasm, index, TAPVM_WHOLE_FUNCTION)};
    if (!flow_graph_build(wasm, index, &annotation->graph))
        return error_out_of_memory();
    annotation->steps = calloc((size_t)annotation->graph.step_count + 1, sizeof *annotation->steps);
    if (!annotation->steps)
        return error_out_of_memory();
    count_steps(annotation);
    tapvm_error *error = line_blocks_count(annotation);
    if (error)
        return error;
    if (!add_lines_of_steps(annotation))
        return error_out_of_memory();
    merge_lines(annotation);
    return NULL;
}

void annotation_free(struct annotation *annotation)
{
    flow_graph_free(&annotation->graph);
    free(annotation->steps);
    free(annotation->lines.items);
}
