/*
 * A block has the lines of its instructions, and of the inlined calls that lead to them.
 *
 * `block`, `loop` and `end` do no work, and line tables leave them on whatever line came before. A
 * forward `br` is often put on a closing brace, as in `} else if (x) {`. So these count only for a
 * line that has nothing else. A block with no line at all takes those of its neighbour, so that
 * passing through it neither leaves a line nor enters one.
 */
#include "bpf/tapstat/commands/annotate/line_blocks.h"

#include "bpf/tapstat/commands/annotate/executions.h"
#include "probes/base/error.h"
#include "probes/base/set.h"
#include "vm/flow/go_prologue.h"
#include "vm/flow/shortcuts.h"
#include "vm/symbols/go/go_program.h"

#include <sys/param.h>

/* Pairs of a line and a block, in one function. */
#define MAX_LINE_BLOCKS (1 << 21)

typedef ARRAY(struct line_block) block_array;

/* A source line, in the function itself or in one inlined call. */
struct line_copy {
    struct line_copy_key {
        const struct line_copy *caller; /* with the column of the call in it */
        const char *file;
        uint32_t caller_column, line;
    } key;
    block_array blocks; /* in which it does work */
    block_array jumps;  /* that end with a `br` of its own */
    uint64_t most_runs; /* of any of its instructions */
};

struct block_lines {
    size_t first, count; /* in `members` */
    uint32_t like;       /* for one without lines: the block whose lines it takes, or NO_BLOCK */
    bool is_glue;        /* Go's way into a function and out of it, which belongs to no line */
};

struct survey {
    struct annotation *annotation;
    const struct flow_graph *graph;
    const struct go_program *go;
    uint32_t call_offset; /* where a call truly begins */

    struct set copies;
    ARRAY(struct line_copy *) members;
    size_t pair_count;
    struct block_lines *blocks;
    struct block_runs *runs;
    edge_array edges;
};

static bool does_work(const struct flow_graph *graph, const struct wasm_step *step)
{
    enum opcode opcode = step->instruction.opcode;
    if (opcode == OP_BR)
        return flow_block(graph, step)->edges->kind == EDGE_BACK;
    if (opcode == OP_END)
        return step == &graph->steps[graph->step_count - 1];
    return opcode == OP_IF || !(opcode_opens_block(opcode) || opcode_divides_block(opcode) ||
                                opcode_closes_block(opcode));
}

static bool add_pair(struct survey *survey, block_array *blocks, struct line_block block)
{
    return ++survey->pair_count <= MAX_LINE_BLOCKS && ARRAY_PUSH(blocks, block);
}

static bool join(struct survey *survey, struct line_copy *copy, uint32_t block, uint64_t count)
{
    if (copy->blocks.count > 0 && copy->blocks.items[copy->blocks.count - 1].block == block)
        return true;
    struct block_lines *lines = &survey->blocks[block];
    if (lines->count++ == 0)
        lines->first = survey->members.count;
    return ARRAY_PUSH(&survey->members, copy) &&
           add_pair(survey, &copy->blocks, (struct line_block){block, count});
}

static bool is_glue(const struct survey *survey, uint32_t offset)
{
    uint32_t function = (uint32_t)survey->annotation->function->key.index;
    return survey->go &&
           (offset < survey->call_offset || go_is_dispatch(survey->go, function, offset));
}

static bool place_step(struct survey *survey, uint32_t index)
{
    const struct function_key *function = &survey->annotation->function->key;
    const struct wasm_step *step = &survey->graph->steps[index];
    struct annotated_step *annotated = &survey->annotation->steps[index];
    struct source_frame frames[SOURCE_MAX_FRAMES];
    size_t depth = wasm_source_frames(function->wasm, (uint32_t)function->index,
                                      step->instruction.offset, frames, COUNT_OF(frames));
    if (frames[0].file && frames[0].line) {
        annotated->file = frames[0].file;
        annotated->line = frames[0].line;
    }
    uint32_t block = flow_block_number(survey->graph, step);
    if (survey->graph->blocks[block].predecessor == NO_BLOCK)
        return true;
    survey->blocks[block].is_glue = is_glue(survey, step->instruction.offset);
    if (survey->blocks[block].is_glue)
        return true;

    struct line_copy_key key = {0};
    bool works = does_work(survey->graph, step);
    while (depth-- > 0) {
        key.file = frames[depth].file;
        key.line = frames[depth].line;
        struct line_copy *copy =
            set_add_within(&survey->copies, MAX_LINE_BLOCKS, &key, sizeof key, sizeof *copy);
        if (!copy ||
            (works && key.file && key.line && !join(survey, copy, block, annotated->count)))
            return false;
        if (step->instruction.opcode == OP_BR &&
            !add_pair(survey, &copy->jumps, (struct line_block){block, annotated->count}))
            return false;
        copy->most_runs = MAX(copy->most_runs, annotated->count);
        key.caller = copy;
        key.caller_column = frames[depth].column;
    }
    return true;
}

static void note_runs(struct survey *survey)
{
    const struct annotated_step *steps = survey->annotation->steps;
    size_t first = 0;
    for (uint32_t block = 0; block < survey->graph->block_count; block++) {
        size_t last = (size_t)(survey->graph->blocks[block].last - survey->graph->steps);
        survey->runs[block] = (struct block_runs){steps[first].count, steps[last].count};
        first = last + 1;
    }
}

static uint64_t count_calls(const struct survey *survey)
{
    const struct flow_graph *graph = survey->graph;
    size_t first = PARTITION_POINT(i, graph->step_count - 1,
                                   graph->steps[i].instruction.offset < survey->call_offset);
    uint64_t calls = survey->annotation->steps[first].count;
    for (size_t i = 0; i < survey->edges.count; i++) {
        const struct counted_edge *edge = &survey->edges.items[i];
        if (edge->is_threaded && edge->to == flow_block_number(graph, &graph->steps[first]))
            calls -= MIN(calls, edge->count);
    }
    return calls;
}

/* A goroutine that was suspended in a call comes back through the function's first br_table. */
static void lead_resumes_from_their_calls(struct survey *survey)
{
    const struct basic_block *blocks = survey->graph->blocks;
    for (size_t i = 0; i < survey->edges.count; i++) {
        struct counted_edge *edge = &survey->edges.items[i];
        if (!survey->blocks[edge->from].is_glue ||
            blocks[edge->from].last->instruction.opcode != OP_BR_TABLE)
            continue;
        uint32_t call = edge->to - 1;
        while (call > edge->from && !survey->blocks[call].count && !survey->blocks[call].is_glue)
            call--;
        edge->from = call;
    }
}

static uint32_t only_successor(const struct basic_block *block)
{
    return block->edge_count == 1 || (block->edge_count && block->edges->kind == EDGE_AFTER_CALL)
               ? block->edges->to
               : NO_BLOCK;
}

static void take_after(struct survey *survey, uint32_t block, uint32_t neighbour)
{
    struct block_lines *lines = &survey->blocks[block];
    if (!lines->count && !lines->is_glue && lines->like == NO_BLOCK &&
        neighbour < survey->graph->block_count)
        lines->like = survey->blocks[neighbour].count ? neighbour : survey->blocks[neighbour].like;
}

static bool fill_lineless_blocks(struct survey *survey)
{
    const struct flow_graph *graph = survey->graph;
    for (uint32_t block = 0; block < graph->block_count; block++)
        survey->blocks[block].like = NO_BLOCK;
    for (uint32_t block = graph->block_count; block-- > 0;)
        take_after(survey, block, only_successor(&graph->blocks[block]));
    for (uint32_t block = 0; block < graph->block_count; block++)
        take_after(survey, block, graph->blocks[block].predecessor);

    for (uint32_t block = 0; block < graph->block_count; block++) {
        uint32_t like = survey->blocks[block].like;
        uint64_t runs = survey->runs[block].begun;
        for (size_t i = 0; runs && like != NO_BLOCK && i < survey->blocks[like].count; i++) {
            struct line_copy *copy = survey->members.items[survey->blocks[like].first + i];
            if (copy->most_runs &&
                !add_pair(survey, &copy->blocks, (struct line_block){block, runs}))
                return false;
        }
    }
    return true;
}

static bool add_lines(struct survey *survey)
{
    struct execution_counter *counter =
        execution_counter_new(&survey->edges, survey->graph->block_count);
    bool has_memory = counter != NULL;
    for (size_t i = 0; has_memory && i < survey->copies.count; i++) {
        const struct line_copy *copy = survey->copies.items[i];
        if (!copy->key.file || !copy->key.line)
            continue;
        const block_array *blocks = copy->blocks.count ? &copy->blocks : &copy->jumps;
        struct annotated_line line = {
            .file = copy->key.file,
            .line = copy->key.line,
            .is_own = !copy->key.caller,
            .is_live = true,
            .executions = blocks->count ? executions_of(counter, blocks->items, blocks->count)
                                        : copy->most_runs,
        };
        has_memory = ARRAY_PUSH(&survey->annotation->lines, line);
    }
    execution_counter_free(counter);
    return has_memory;
}

/* The line that declares the function runs with each call, though it may have no code. */
static bool add_declaration(struct annotation *annotation)
{
    tapvm_source start = annotation->start;
    for (size_t i = 0; i < annotation->lines.count; i++) {
        struct annotated_line *line = &annotation->lines.items[i];
        if (line->is_own && line->line == start.line && strcmp(line->file, start.file) == 0) {
            line->executions = MAX(line->executions, annotation->calls);
            return true;
        }
    }
    return ARRAY_PUSH(&annotation->lines, (struct annotated_line){.file = start.file,
                                                                  .line = start.line,
                                                                  .is_own = true,
                                                                  .is_live = true,
                                                                  .executions = annotation->calls});
}

static bool take_survey(struct survey *survey)
{
    struct annotation *annotation = survey->annotation;
    for (uint32_t i = 0; i < survey->graph->step_count; i++)
        if (!place_step(survey, i))
            return false;
    note_runs(survey);
    if (!edges_count(survey->graph, survey->runs, &survey->edges))
        return false;
    annotation->calls = count_calls(survey);
    lead_resumes_from_their_calls(survey);
    return fill_lineless_blocks(survey) && add_lines(survey) &&
           (!annotation->start.file || !annotation->start.line || add_declaration(annotation));
}

tapvm_error *line_blocks_count(struct annotation *annotation)
{
    const struct function_key *function = &annotation->function->key;
    size_t block_count = (size_t)annotation->graph.block_count + 1;
    struct survey survey = {.annotation = annotation,
                            .graph = &annotation->graph,
                            .go = go_program_of(function->wasm),
                            .blocks = calloc(block_count, sizeof *survey.blocks),
                            .runs = calloc(block_count, sizeof *survey.runs)};
    if (survey.go) {
        survey.call_offset =
            go_prologue_read(function->wasm, (uint32_t)function->index).call_offset;
        find_shortcuts(&annotation->graph);
    }
    tapvm_error *error = NULL;
    if (!survey.blocks || !survey.runs || !take_survey(&survey))
        error =
            survey.pair_count > MAX_LINE_BLOCKS || survey.copies.count == MAX_LINE_BLOCKS
                ? tapvm_error_new(TAPVM_ERROR_LIMIT,
                                  "%s has too many lines to annotate; leave it out with --filter",
                                  annotation->function->name)
                : error_out_of_memory();

    for (size_t i = 0; i < survey.copies.count; i++) {
        struct line_copy *copy = survey.copies.items[i];
        free(copy->blocks.items);
        free(copy->jumps.items);
    }
    set_clear(&survey.copies);
    free((void *)survey.members.items);
    free(survey.edges.items);
    free(survey.runs);
    free(survey.blocks);
    return error;
}
