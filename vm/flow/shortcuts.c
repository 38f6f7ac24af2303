/* Finds the branches that go round a dispatch loop to a known place. */
#include "vm/flow/shortcuts.h"

#include <stdlib.h>
#include <sys/param.h>

/* The outermost dispatch loop that is open. Its blocks count from the outermost. */
struct dispatcher {
    const struct wasm_step *table; /* NULL when there is none */
    uint32_t depth;                /* labels open, with its own */
    uint32_t block_count, open_blocks;
    uint32_t *labels; /* the table's, with the default last */
    uint32_t *ends;   /* the step that closed each block */
};

static bool is_plain(const struct wasm_step *step, enum opcode opcode)
{
    return step->instruction.opcode == opcode && !step->instruction.block->parameter_count &&
           !step->instruction.block->result_count;
}

static void try_to_open(const struct wasm_module *wasm, const struct wasm_step *loop,
                        uint32_t depth, struct dispatcher *dispatcher)
{
    const struct wasm_step *state = loop + 1;
    while (is_plain(state, OP_BLOCK))
        state++;
    if (state->instruction.opcode != OP_LOCAL_GET || state[1].instruction.opcode != OP_BR_TABLE)
        return;
    const struct wasm_instruction *table = &state[1].instruction;
    uint32_t block_count = (uint32_t)(state - loop - 1);
    uint32_t *labels = calloc((size_t)table->table.count + 1 + block_count, sizeof(*labels));
    if (!labels)
        return;
    uint32_t offset = table->table.labels_offset;
    for (uint64_t i = 0; i <= table->table.count; i++)
        labels[i] = wasm_next_label(wasm, &offset);
    *dispatcher = (struct dispatcher){.table = state + 1,
                                      .depth = depth,
                                      .block_count = block_count,
                                      .open_blocks = block_count,
                                      .labels = labels,
                                      .ends = labels + table->table.count + 1};
}

static void try_to_shorten(const struct dispatcher *dispatcher, struct wasm_step *step,
                           uint32_t depth)
{
    struct wasm_instruction *br = &step->instruction;
    if (depth - br->index != dispatcher->depth || step[-1].instruction.opcode != OP_LOCAL_SET ||
        step[-1].instruction.index != dispatcher->table[-1].instruction.index ||
        step[-2].instruction.opcode != OP_I32_CONST)
        return;
    uint32_t label =
        dispatcher
            ->labels[MIN(step[-2].instruction.bits[0], dispatcher->table->instruction.table.count)];
    if (label >= dispatcher->block_count)
        return;
    uint32_t block = dispatcher->block_count - 1 - label;
    br->shortcut.skipped_counter = dispatcher->table->counter;
    if (block < dispatcher->open_blocks) {
        br->shortcut.kind = SHORTCUT_FORWARD;
        br->index -= block + 1;
    } else {
        br->shortcut.kind = SHORTCUT_BACKWARD;
        br->shortcut.end_step = dispatcher->ends[block];
    }
}

void find_shortcuts(const struct wasm_module *wasm, struct wasm_step *steps, size_t count,
                    bool is_wanted)
{
    struct dispatcher dispatcher = {0};
    uint32_t depth = 1;
    for (struct wasm_step *step = steps; step < steps + count; step++) {
        enum opcode opcode = step->instruction.opcode;
        if (opcode_opens_block(opcode)) {
            depth++;
            if (is_wanted && !dispatcher.table && is_plain(step, OP_LOOP))
                try_to_open(wasm, step, depth, &dispatcher);
        } else if (opcode == OP_BR) {
            step->instruction.shortcut.kind = SHORTCUT_NONE;
            if (dispatcher.table)
                try_to_shorten(&dispatcher, step, depth);
        } else if (opcode == OP_END) {
            if (dispatcher.table && depth == dispatcher.depth) {
                free(dispatcher.labels);
                dispatcher = (struct dispatcher){0};
            } else if (dispatcher.table && depth == dispatcher.depth + dispatcher.open_blocks) {
                dispatcher.ends[--dispatcher.open_blocks] = (uint32_t)(step - steps);
            }
            depth--;
        }
    }
    free(dispatcher.labels);
}
