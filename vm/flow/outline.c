/* Finds a function's stack effects and block ends in one pass over its instructions. */
#include "vm/flow/outline.h"

#include <stdlib.h>

#include "probes/base/array.h"
#include "probes/base/error.h"

struct label {
    uint32_t opener; /* index of its `block`, `loop` or `if` among the steps */
    uint16_t arity;
    bool is_loop;
    bool is_joined; /* control can arrive past its `end` without running it */
};

struct outliner {
    const struct wasm_module *module;
    ARRAY(struct wasm_step) steps;
    ARRAY(struct label) labels;
};

/* Notes that a branch targets the label. Returns how many values the branch carries. */
static uint16_t target(struct outliner *outliner, uint32_t depth)
{
    struct label *label = &outliner->labels.items[outliner->labels.count - 1 - depth];
    if (label->is_loop)
        outliner->steps.items[label->opener].ends_block = true;
    else
        label->is_joined = true;
    return label->arity;
}

static uint16_t target_all(struct outliner *outliner, const struct wasm_instruction *instruction)
{
    uint16_t arity = 0;
    for (uint32_t at = instruction->table.labels_offset; at < instruction->next_offset;)
        arity = target(outliner, wasm_next_label(outliner->module, &at));
    return arity;
}

static bool open_label(struct outliner *outliner, const struct wasm_instruction *instruction)
{
    bool is_loop = instruction->opcode == OP_LOOP;
    struct label label = {
        .opener = (uint32_t)outliner->steps.count,
        .arity = is_loop ? instruction->block->parameter_count : instruction->block->result_count,
        .is_loop = is_loop,
        .is_joined = instruction->opcode == OP_IF,
    };
    return ARRAY_PUSH(&outliner->labels, label);
}

static void close_label(struct outliner *outliner, struct wasm_step *end)
{
    const struct label *label = &outliner->labels.items[--outliner->labels.count];
    end->ends_block = label->is_joined;
    if (outliner->labels.count)
        outliner->steps.items[label->opener].span = (uint32_t)outliner->steps.count - label->opener;
}

static void leave_block(struct wasm_step *step, uint32_t input_count, uint32_t result_count)
{
    step->input_count = (uint16_t)input_count;
    step->result_count = (uint16_t)result_count;
    step->ends_block = true;
}

/* False when memory runs out. */
static bool describe_step(struct outliner *outliner, struct wasm_step *step)
{
    const struct wasm_instruction *instruction = &step->instruction;
    switch (instruction->opcode) {
    case OP_BLOCK:
    case OP_LOOP:
        return open_label(outliner, instruction);
    case OP_IF:
        leave_block(step, 1, 0);
        return open_label(outliner, instruction);
    case OP_ELSE:
    case OP_UNREACHABLE:
        leave_block(step, 0, 0);
        break;
    case OP_END:
        close_label(outliner, step);
        break;
    case OP_BR:
        leave_block(step, target(outliner, instruction->index), 0);
        break;
    case OP_BR_IF: {
        uint16_t arity = target(outliner, instruction->index);
        leave_block(step, arity + 1, arity);
        break;
    }
    case OP_BR_TABLE:
        leave_block(step, target_all(outliner, instruction) + 1, 0);
        break;
    case OP_RETURN:
        leave_block(step, outliner->labels.items[0].arity, 0);
        break;
    case OP_CALL:
    case OP_CALL_INDIRECT: {
        const tapvm_signature *type = wasm_call_signature(outliner->module, instruction);
        bool takes_index = instruction->opcode == OP_CALL_INDIRECT;
        leave_block(step, type->parameter_count + takes_index, type->result_count);
        break;
    }
    default:
        step->input_count = opcode_effects[instruction->opcode].input_count;
        step->result_count = opcode_effects[instruction->opcode].result_count;
    }
    return true;
}

static bool read_steps(struct outliner *outliner, uint32_t function)
{
    const struct wasm_function *body = &outliner->module->functions[function];
    struct label outermost = {
        .arity = wasm_function_signature(outliner->module, function)->result_count,
        .is_joined = true,
    };
    /* Instructions average about two bytes. */
    if (!ARRAY_RESERVE(&outliner->steps, (body->end_offset - body->code_offset) / 2 + 1) ||
        !ARRAY_PUSH(&outliner->labels, outermost))
        return false;
    for (uint32_t offset = body->code_offset; offset < body->end_offset;) {
        struct wasm_step step = {0};
        wasm_decode(outliner->module, offset, &step.instruction);
        if (!describe_step(outliner, &step) || !ARRAY_PUSH(&outliner->steps, step))
            return false;
        offset = step.instruction.next_offset;
    }
    return true;
}

tapvm_error *wasm_outline(const struct wasm_module *module, uint32_t function,
                          struct wasm_step **steps, size_t *step_count)
{
    struct outliner outliner = {.module = module};
    bool is_complete = read_steps(&outliner, function);
    free(outliner.labels.items);
    if (!is_complete) {
        free(outliner.steps.items);
        return error_out_of_memory();
    }
    /* Only now is it known which loops are targets. */
    uint32_t counter = module->functions[function].first_counter;
    for (size_t i = 0; i < outliner.steps.count; i++) {
        outliner.steps.items[i].counter = counter;
        counter += outliner.steps.items[i].ends_block;
    }
    *steps = outliner.steps.items;
    *step_count = outliner.steps.count;
    return NULL;
}

tapvm_instruction wasm_step_describe(const struct wasm_module *module, const struct wasm_step *step)
{
    tapvm_instruction described = {
        .opcode = &opcode_rows[step->instruction.opcode],
        .offset = step->instruction.offset,
        .input_count = step->input_count,
        .result_count = step->result_count,
    };
    described.immediate_count =
        wasm_raw_immediates(module, &step->instruction, described.immediates);
    return described;
}
