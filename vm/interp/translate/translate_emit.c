/* Appends cells and positions to the code being made. */
#include "vm/interp/translate/translator.h"

void emit_cell(struct translator *t, uint32_t value)
{
    /* Branch distances are signed 32-bit counts of bytes. */
    if (t->has_failed || t->cells.count >= INT32_MAX / sizeof(cell) ||
        !ARRAY_PUSH(&t->cells, value))
        t->has_failed = true;
}

void emit_wide(struct translator *t, uint64_t value)
{
    emit_cell(t, (uint32_t)value);
    emit_cell(t, (uint32_t)(value >> 32));
}

void emit_op(struct translator *t, op_handler *handler)
{
    emit_wide(t, (uintptr_t)handler);
}

static bool is_counting(const struct translator *t)
{
    return TAPVM_PROBES && (t->code->needs & TAPVM_NEEDS_COUNTS);
}

void emit_terminator(struct translator *t, const struct terminator *op)
{
    emit_op(t, is_counting(t) ? op->counted : op->plain);
    if (is_counting(t))
        emit_cell(t, t->step->counter);
}

void emit_count(struct translator *t, uint32_t counter)
{
    if (!is_counting(t))
        return;
    emit_op(t, op_count);
    emit_cell(t, counter);
}

static void add_position(struct translator *t, struct position position)
{
    if (!ARRAY_PUSH(&t->positions, position))
        t->has_failed = true;
}

void mark_fault(struct translator *t)
{
    add_position(t, (struct position){.cell = (uint32_t)t->cells.count + 1,
                                      .offset = t->step->instruction.offset,
                                      .kind = AT_FAULT});
}

void mark_position(struct translator *t, enum position_kind kind, uint32_t offset)
{
    bool fires_return = kind == AT_CALL && (needs_of_step(t, t->step) & TAPVM_NEEDS_RETURN);
    add_position(t, (struct position){.cell = (uint32_t)t->cells.count,
                                      .offset = offset,
                                      .kind = kind,
                                      .fires_return = fires_return});
}

void mark_last_position(struct translator *t)
{
    mark_position(t, AT_CALL, t->step->instruction.offset);
    emit_cell(t, 0); /* so that the position lies within the code */
    t->is_reachable = false;
}

unsigned needs_of_step(const struct translator *t, const struct wasm_step *step)
{
    return t->step_needs ? t->step_needs[step - t->graph.steps] : 0;
}

const struct wasm_step *fusable_next(const struct translator *t)
{
    /* A function ends with `end`, which never asks for the step after it. */
    const struct wasm_step *next = t->step + 1;
    bool is_separated = (needs_of_step(t, t->step) & TAPVM_NEEDS_RETURN) || needs_of_step(t, next);
    return is_separated ? NULL : next;
}
