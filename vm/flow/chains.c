/* Links a function's blocks into chains, in two passes over its structured control. */
#include "vm/flow/chains.h"

#include <stdlib.h>
#include <sys/param.h>

#include "vm/flow/shortcuts.h"

#define MANY_BLOCKS (NO_BLOCK - 1)

/* An open `block`, `loop` or `if`. The function's own comes first. */
struct construct {
    uint32_t escape;    /* the outermost construct that control goes to from inside it */
    uint32_t source;    /* the one block that goes to its end, or NO_BLOCK, or MANY_BLOCKS */
    uint32_t if_block;  /* whose false edge is still to come, or NO_BLOCK */
    uint32_t rejoining; /* the innermost construct, itself included, that has a rejoin; or 0 */
    uint32_t split;     /* if it has one: the block at which its paths part, once that is seen */
    uint32_t outer_split;
};

struct linker {
    const struct wasm_module *wasm;
    struct chains *chains;
    struct construct *open;
    uint32_t depth; /* the index of the innermost */
    uint32_t split; /* for the blocks that begin now */
    bool is_reachable;
};

static uint32_t block_of(const struct linker *l, const struct wasm_step *step)
{
    return step->counter - l->chains->first_counter;
}

static void for_each_label(struct linker *l, const struct wasm_step *step,
                           void (*visit)(struct linker *, const struct wasm_step *, uint32_t))
{
    const struct wasm_instruction *branch = &step->instruction;
    if (branch->opcode == OP_BR_IF || (branch->opcode == OP_BR && !shortcut_of(step)))
        visit(l, step, l->depth - branch->index);
    if (branch->opcode == OP_BR_TABLE)
        for (uint32_t at = branch->table.labels_offset; at < branch->next_offset;)
            visit(l, step, l->depth - wasm_next_label(l->wasm, &at));
}

static void escape_to(struct linker *l, const struct wasm_step *step, uint32_t construct)
{
    (void)step;
    l->open[l->depth].escape = MIN(l->open[l->depth].escape, construct);
}

/* A safepoint counts as a way out of everything, since a frame may leave there. */
static void find_rejoins(struct linker *l, const struct wasm_step *step)
{
    struct chain_block *blocks = l->chains->blocks;
    enum opcode opcode = step->instruction.opcode;
    blocks[block_of(l, step)].last_offset = step->instruction.offset;
    for_each_label(l, step, escape_to);
    if (opcode_is_call(opcode) || opcode == OP_RETURN || (opcode == OP_LOOP && step->ends_block) ||
        shortcut_of(step) || blocks[block_of(l, step)].is_dispatch)
        escape_to(l, step, 0);
    if (step->span) {
        l->open[++l->depth].escape = UINT32_MAX;
    } else if (opcode == OP_END && l->depth) {
        uint32_t escape = l->open[l->depth--].escape;
        if (step->ends_block)
            blocks[block_of(l, step) + 1].is_rejoin = escape > l->depth;
        escape_to(l, step, escape);
    }
}

static void add_source(struct construct *construct, uint32_t block)
{
    bool is_alone = construct->source == NO_BLOCK || construct->source == block;
    construct->source = is_alone ? block : MANY_BLOCKS;
}

static void branch_to(struct linker *l, const struct wasm_step *step, uint32_t construct)
{
    uint32_t block = block_of(l, step);
    add_source(&l->open[construct], l->chains->blocks[block].is_dispatch ? MANY_BLOCKS : block);
}

static void open_construct(struct linker *l, const struct wasm_step *opener)
{
    const struct wasm_step *end = opener + opener->span;
    bool rejoins = end->ends_block && l->chains->blocks[block_of(l, end) + 1].is_rejoin;
    bool is_if = opener->instruction.opcode == OP_IF && l->is_reachable;
    l->depth++;
    l->open[l->depth] = (struct construct){
        .source = NO_BLOCK,
        .if_block = is_if ? block_of(l, opener) : NO_BLOCK,
        .rejoining = rejoins ? l->depth : l->open[l->depth - 1].rejoining,
        .split = NO_BLOCK,
        .outer_split = l->split,
    };
}

/* The first choice inside a construct with a rejoin is made exactly as often as that is reached. */
static void choose(struct linker *l, uint32_t block)
{
    uint32_t rejoining = l->open[l->depth].rejoining;
    if (!rejoining || l->open[rejoining].split != NO_BLOCK)
        return;
    l->split = l->open[rejoining].split = block;
    l->chains->blocks[block].splits = true;
}

static void link_to(struct linker *l, uint32_t block, uint32_t earlier)
{
    l->chains->links[block] = earlier;
    l->chains->blocks[earlier].is_continued = true;
}

static void begin_block(struct linker *l, uint32_t block, uint32_t source)
{
    l->is_reachable = source != NO_BLOCK;
    l->chains->blocks[block].split = l->split;
    l->chains->links[block] = block;
    if (source < MANY_BLOCKS && !l->chains->blocks[source].splits)
        link_to(l, block, source);
}

static void close_construct(struct linker *l, const struct wasm_step *end)
{
    struct construct *construct = &l->open[l->depth--];
    uint32_t next = block_of(l, end) + 1;
    if (!end->ends_block)
        return;
    if (l->is_reachable)
        add_source(construct, block_of(l, end));
    if (construct->if_block != NO_BLOCK)
        add_source(construct, construct->if_block);
    if (construct->split == NO_BLOCK)
        return begin_block(l, next, construct->source);
    l->split = construct->outer_split;
    begin_block(l, next, construct->source == NO_BLOCK ? NO_BLOCK : MANY_BLOCKS);
    link_to(l, next, construct->split);
}

static void link_blocks(struct linker *l, const struct wasm_step *step)
{
    enum opcode opcode = step->instruction.opcode;
    uint32_t block = block_of(l, step);
    if (step->span)
        open_construct(l, step);
    if (opcode == OP_END)
        return close_construct(l, step);
    if (!step->ends_block)
        return;

    uint32_t source = NO_BLOCK;
    if (l->is_reachable) {
        for_each_label(l, step, branch_to);
        if (opcode == OP_IF || opcode == OP_BR_IF || opcode == OP_BR_TABLE)
            choose(l, block);
        if (opcode == OP_IF || opcode == OP_BR_IF)
            source = block;
        else if (opcode == OP_LOOP || opcode_is_call(opcode))
            source = MANY_BLOCKS;
    }
    if (opcode == OP_ELSE) {
        struct construct *construct = &l->open[l->depth];
        if (l->is_reachable)
            add_source(construct, block);
        source = construct->if_block;
        construct->if_block = NO_BLOCK;
    }
    begin_block(l, block + 1, source);
}

static struct chains *make_chains(const struct wasm_module *wasm, const struct wasm_step *steps,
                                  size_t step_count)
{
    uint32_t count = steps[step_count - 1].counter - steps[0].counter + 1;
    struct chains *chains =
        calloc(1, sizeof(*chains) + count * (sizeof(uint32_t) + sizeof(struct chain_block)));
    /* Each construct takes two steps. */
    struct construct *open = malloc((step_count / 2 + 1) * sizeof(*open));
    if (!chains || !open) {
        free(chains);
        free(open);
        return NULL;
    }
    chains->first_counter = steps[0].counter;
    chains->block_count = count;
    chains->blocks = (struct chain_block *)&chains->links[count];
    open[0] = (struct construct){.source = MANY_BLOCKS};
    struct linker l = {.wasm = wasm, .chains = chains, .open = open, .split = NO_BLOCK};

    for (const struct wasm_step *step = steps; step < steps + step_count; step++)
        if (shortcut_of(step))
            chains->blocks[step->instruction.shortcut.skipped_counter - chains->first_counter]
                .is_dispatch = true;
    for (size_t i = 0; i < step_count; i++)
        find_rejoins(&l, &steps[i]);
    begin_block(&l, 0, MANY_BLOCKS);
    for (size_t i = 0; i < step_count - 1; i++)
        link_blocks(&l, &steps[i]);
    free(open);
    return chains;
}

struct chains *chains_find(const struct wasm_module *wasm, uint32_t function)
{
    struct wasm_step *steps;
    size_t step_count;
    tapvm_error *error = wasm_outline(wasm, function, &steps, &step_count);
    tapvm_error_free(error);
    if (error)
        return NULL;
    find_shortcuts(wasm, steps, step_count, true);
    struct chains *chains = make_chains(wasm, steps, step_count);
    free(steps);
    return chains;
}

static uint32_t block_at(const struct chains *chains, uint32_t offset)
{
    uint32_t low = 0;
    for (uint32_t high = chains->block_count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (chains->blocks[middle].last_offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void chains_settle(const struct chains *chains, uint32_t offset, uint64_t *counters)
{
    counters += chains->first_counter;
    uint32_t block = block_at(chains, offset);
    if (chains->links[block] != block)
        __atomic_fetch_add(&counters[chains->links[block]], 1, __ATOMIC_RELAXED);
    while ((block = chains->blocks[block].split) != NO_BLOCK)
        __atomic_fetch_add(&counters[block], 1, __ATOMIC_RELAXED);
}
