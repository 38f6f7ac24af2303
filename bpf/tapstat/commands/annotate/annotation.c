/* Deals a function's counts and samples out to its instructions, and sums those by line. */
#include "bpf/tapstat/commands/annotate/annotation.h"

#include "bpf/tapstat/commands/annotate/line_blocks.h"
#include "probes/base/error.h"
#include "probes/base/text.h"

#include <stdio.h>
#include <sys/param.h>

/* The last that starts at or before `offset`, or else the first. */
static size_t step_at(const struct annotation *annotation, uint32_t offset)
{
    size_t count =
        PARTITION_POINT(i, annotation->step_count, annotation->steps[i].offset <= offset);
    return count ? count - 1 : 0;
}

/* A run raises the count at its start and lowers it past its end, so its length costs nothing. */
static void count_steps(struct annotation *annotation)
{
    const struct counted_function *function = annotation->function;
    struct annotated_step *steps = annotation->steps;
    for (size_t i = 0; i < function->runs.count; i++) {
        const struct counted_run *run = &function->runs.items[i];
        size_t first = step_at(annotation, run->offset);
        steps[first].count += run->count;
        steps[MIN(first + run->instructions, annotation->step_count)].count -= run->count;
    }
    for (size_t i = 0; i < annotation->step_count; i++)
        steps[i + 1].count += steps[i].count;
    for (size_t i = 0; i < function->sampled.count; i++)
        steps[step_at(annotation, function->sampled.items[i].offset)].samples +=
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
    return order ? order : ASCENDING(a->offset, b->offset);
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
    qsort_r(steps, annotation->step_count, sizeof *steps, compare_steps, own_file);
    for (uint32_t i = 0; i < annotation->step_count;) {
        struct annotated_line line = {
            .file = steps[i].file, .line = steps[i].line, .first_step = i};
        for (; i < annotation->step_count && steps[i].line == line.line &&
               compare_files(steps[i].file, line.file, NULL) == 0;
             i++) {
            line.instructions += steps[i].count;
            line.samples += steps[i].samples;
            line.step_count++;
            /* No edges are known, so a line has run as often as its busiest instruction. */
            if (steps[i].listed && line.file) {
                line.is_own = line.is_live = true;
                line.executions = MAX(line.executions, steps[i].count);
            }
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

static bool make_steps(struct annotation *annotation, size_t count)
{
    annotation->step_count = (uint32_t)count;
    annotation->steps = calloc(count + 1, sizeof *annotation->steps);
    return annotation->steps != NULL;
}

static tapvm_error *count_wasm(struct annotation *annotation)
{
    const struct function_key *key = &annotation->function->key;
    const struct flow_graph *graph = &annotation->graph;
    if (!flow_graph_build(key->wasm, (uint32_t)key->index, &annotation->graph) ||
        !make_steps(annotation, graph->step_count))
        return error_out_of_memory();
    for (size_t i = 0; i < graph->step_count; i++) {
        annotation->steps[i].instruction = &graph->steps[i].instruction;
        annotation->steps[i].offset = graph->steps[i].instruction.offset;
    }
    count_steps(annotation);
    return line_blocks_count(annotation);
}

static tapvm_error *count_listed(struct annotation *annotation)
{
    const struct counted_function *function = annotation->function;
    const struct listed_function *listed = function->key.listed;
    if (!make_steps(annotation, listed->instruction_count))
        return error_out_of_memory();
    for (size_t i = 0; i < listed->instruction_count; i++) {
        const struct listed_instruction *instruction = &listed->instructions[i];
        annotation->steps[i] = (struct annotated_step){.listed = instruction,
                                                       .offset = instruction->offset,
                                                       .file = instruction->file,
                                                       .line = instruction->line};
    }
    count_steps(annotation);
    annotation->calls = listed->has_entry_block ? 0 : annotation->steps[0].count;
    for (size_t i = 0; listed->has_entry_block && i < function->runs.count; i++)
        if (function->runs.items[i].offset == TAPVM_WHOLE_FUNCTION)
            annotation->calls += function->runs.items[i].count;
    return NULL;
}

tapvm_source counted_function_start(const struct counted_function *function)
{
    const struct function_key *key = &function->key;
    return key->listed ? key->listed->start
                       : wasm_source(key->wasm, (uint32_t)key->index, TAPVM_WHOLE_FUNCTION);
}

tapvm_error *annotation_make(const struct counted_function *function, struct annotation *annotation)
{
    *annotation =
        (struct annotation){.function = function, .start = counted_function_start(function)};
    tapvm_error *error = function->key.listed ? count_listed(annotation) : count_wasm(annotation);
    if (error)
        return error;
    if (!add_lines_of_steps(annotation))
        return error_out_of_memory();
    if (annotation->lines.count > 0)
        merge_lines(annotation);
    return NULL;
}

const char *annotated_step_text(const struct annotation *annotation,
                                const struct annotated_step *step,
                                char immediates[static IMMEDIATES_TEXT_SIZE])
{
    if (step->listed) {
        const char *text = step->listed->immediates;
        snprintf(immediates, IMMEDIATES_TEXT_SIZE, "%.*s",
                 (int)text_fitting_size(text, IMMEDIATES_TEXT_SIZE - 1), text);
        return step->listed->opcode;
    }
    wasm_format_immediates(annotation->function->key.wasm, step->instruction, immediates,
                           IMMEDIATES_TEXT_SIZE);
    return opcode_rows[step->instruction->opcode].name;
}

void annotation_free(struct annotation *annotation)
{
    flow_graph_free(&annotation->graph);
    free(annotation->steps);
    free(annotation->lines.items);
}
