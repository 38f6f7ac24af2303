/* Backward data flow over structured control. */
#include "vm/flow/liveness.h"

#include <stdlib.h>
#include <string.h>

/* Each pass settles one more level of nested loops. Past this, every local counts as live. */
#define MOST_PASSES 12

struct flow {
    const struct wasm_module *wasm;
    const struct wasm_step *steps;
    struct liveness *result;
    uint64_t *live;
    /* For an `end`, the step that opened it. For that one, the step whose set its label has. */
    uint32_t *opener, *target;
    uint32_t *labels; /* the openers of the labels in scope */
    size_t label_count;
    bool has_changed;
    bool goes_back; /* a shortcut reads the set of an `end` that comes before it */
};

static uint64_t *set_of(const struct flow *flow, size_t step)
{
    return &flow->result->sets[step * flow->result->words];
}

static bool merge(const struct flow *flow, uint64_t *into, const uint64_t *from)
{
    uint64_t added = 0;
    for (size_t i = 0; i < flow->result->words; i++) {
        added |= from[i] & ~into[i];
        into[i] |= from[i];
    }
    return added;
}

static void clear_live(struct flow *flow)
{
    memset(flow->live, 0, flow->result->words * sizeof(uint64_t));
}

static void branch(struct flow *flow, uint32_t depth)
{
    /* Nothing is live after the function's own label. */
    if (depth >= flow->label_count)
        return;
    uint32_t opener = flow->labels[flow->label_count - 1 - depth];
    const uint64_t *set = set_of(flow, flow->target[opener]);
    merge(flow, flow->live, set);
    for (size_t i = 0; flow->target[opener] == opener && i < flow->result->words; i++)
        flow->result->loop_weight += (uint64_t)__builtin_popcountll(set[i]);
}

/* Its poll may leave to the dispatch loop's head, so the state, set just before, is live too. */
static void go_back(struct flow *flow, uint32_t at)
{
    uint32_t state = flow->steps[at - 1].instruction.index;
    flow->live[state / 64] |= UINT64_C(1) << (state % 64);
    merge(flow, flow->live, set_of(flow, flow->steps[at].instruction.shortcut.end_step));
    merge(flow, set_of(flow, at), flow->live);
    flow->goes_back = true;
}

/* An `if` keeps in its own set what its false edge needs. */
static void step_back(struct flow *flow, uint32_t at)
{
    const struct wasm_instruction *instruction = &flow->steps[at].instruction;
    uint64_t bit = UINT64_C(1) << (instruction->index % 64);
    switch (instruction->opcode) {
    case OP_LOCAL_GET:
        flow->live[instruction->index / 64] |= bit;
        break;
    case OP_LOCAL_SET:
    case OP_LOCAL_TEE:
        flow->live[instruction->index / 64] &= ~bit;
        break;
    case OP_CALL:
    case OP_CALL_INDIRECT:
        merge(flow, set_of(flow, at), flow->live);
        break;
    case OP_END:
        flow->labels[flow->label_count++] = flow->opener[at];
        flow->has_changed |= merge(flow, set_of(flow, at), flow->live) && flow->goes_back;
        if (flow->steps[flow->opener[at]].instruction.opcode == OP_IF)
            memcpy(set_of(flow, flow->opener[at]), flow->live,
                   flow->result->words * sizeof(uint64_t));
        break;
    case OP_ELSE:
        memcpy(set_of(flow, flow->labels[flow->label_count - 1]), flow->live,
               flow->result->words * sizeof(uint64_t));
        clear_live(flow);
        branch(flow, 0);
        break;
    case OP_IF:
        merge(flow, flow->live, set_of(flow, at));
        flow->label_count--;
        break;
    case OP_LOOP:
        flow->has_changed |= merge(flow, set_of(flow, at), flow->live);
        flow->label_count--;
        break;
    case OP_BLOCK:
        flow->label_count--;
        break;
    case OP_BR:
        clear_live(flow);
        if (instruction->shortcut.kind == SHORTCUT_BACKWARD)
            go_back(flow, at);
        else
            branch(flow, instruction->index);
        break;
    case OP_BR_IF:
        branch(flow, instruction->index);
        break;
    case OP_BR_TABLE:
        clear_live(flow);
        uint32_t offset = instruction->table.labels_offset;
        for (uint64_t i = 0; i <= instruction->table.count; i++)
            branch(flow, wasm_next_label(flow->wasm, &offset));
        break;
    case OP_RETURN:
    case OP_UNREACHABLE:
        clear_live(flow);
        break;
    default:
        break;
    }
}

static void match_blocks(struct flow *flow, uint32_t step_count)
{
    for (uint32_t at = 0; at < step_count; at++) {
        const struct wasm_step *step = &flow->steps[at];
        if (step->span) {
            flow->opener[at + step->span] = at;
            flow->target[at] = step->instruction.opcode == OP_LOOP ? at : at + step->span;
        }
    }
}

static void solve(struct flow *flow, uint32_t step_count)
{
    match_blocks(flow, step_count);
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        flow->has_changed = false;
        flow->result->loop_weight = 0;
        clear_live(flow);
        for (uint32_t at = step_count - 1; at-- > 0;)
            step_back(flow, at);
        if (!flow->has_changed)
            return;
    }
    memset(flow->result->sets, 0xff, step_count * flow->result->words * sizeof(uint64_t));
}

bool liveness_find(const struct wasm_module *wasm, uint32_t function, const struct wasm_step *steps,
                   size_t step_count, struct liveness *liveness)
{
    liveness->words = wasm->functions[function].local_count / 64 + 1;
    liveness->sets = calloc((step_count + 1) * liveness->words, sizeof(uint64_t));
    uint32_t *indices = calloc(3 * step_count, sizeof(uint32_t));
    bool has_memory = liveness->sets && indices;
    if (has_memory) {
        struct flow flow = {.wasm = wasm,
                            .steps = steps,
                            .result = liveness,
                            .live = liveness->sets + step_count * liveness->words,
                            .opener = indices,
                            .target = indices + step_count,
                            .labels = indices + 2 * step_count};
        solve(&flow, (uint32_t)step_count);
    }
    free(indices);
    return has_memory;
}
