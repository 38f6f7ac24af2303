/* Translates one function to threaded code, with the events and counters that a version needs. */
#include <stdlib.h>

#include "probes/base/error.h"
#include "vm/interp/translate/translator.h"
#include "vm/upcalls.h"

void emit_site(struct translator *t, enum site_event event, enum position_kind kind)
{
    struct site_table *table = &t->code->sites;
    settle_all(t);
    emit_op(t, op_fire);
    emit_cell(t, (uint32_t)table->sites.count);
    emit_wide(t, (uintptr_t)t->code);
    mark_position(t, kind, t->step->instruction.offset);
    t->acc_slot = NO_SLOT;

    for (; t->described < t->height; t->described++)
        t->has_failed |= !site_table_describe(table, t->described, t->stack[t->described].type);
    t->has_failed |= !site_table_add(table, event, wasm_step_describe(t->wasm, t->step), t->height);
}

static void translate_step(struct translator *t)
{
    enum opcode opcode = t->step->instruction.opcode;
    unsigned needs = t->is_reachable ? needs_of_step(t, t->step) : 0;
    struct step_events events = step_events_for(opcode, needs);
    if (needs)
        emit_site(t, events.enter, AT_ENTERED);
    if (events.returns_before)
        emit_site(t, SITE_RETURN, AT_RETURNED);
    if (opcode_is_control(opcode))
        translate_control(t);
    else if (opcode_is_call(opcode))
        translate_call(t);
    else if (opcode_is_atomic(opcode))
        translate_atomic(t);
    else if (wasm_is_far_access(t->wasm, &t->step->instruction))
        translate_far_access(t);
    else if (!translate_vector(t))
        translate_value(t);
    if (events.returns_after)
        emit_site(t, SITE_RETURN, events.after);
}

static void translate_body(struct translator *t)
{
    uint32_t cleared = t->function->signature->parameter_count + SLOTS_CLEARED_BY_CALL;
    if (t->local_count > cleared) {
        emit_op(t, op_clear);
        emit_cell(t, slot_of_local(cleared));
        emit_cell(t, t->local_count - cleared);
    }
    if (t->code->needs & TAPVM_NEEDS_ENTER)
        emit_site(t, SITE_FUNCTION_ENTER, AT_BEGUN);
    open_function_label(t);
    for (; t->labels.count && !t->has_failed; t->step++) {
        if (!t->is_reachable)
            t->step = wasm_skip_unreachable(t->step);
        struct op_origin origin = {(uint32_t)t->cells.count, t->step->instruction.offset};
        translate_step(t);
        if (t->cells.count > origin.cell)
            t->code->origins[t->code->origin_count++] = origin;
    }
}

/* The arrays were made too large, and code is kept for long. */
static void *shrink(void *items, size_t bytes)
{
    void *smaller = bytes ? realloc(items, bytes) : NULL;
    return smaller ? smaller : items;
}

static void translate_steps(struct translator *t)
{
    const struct wasm_function *body = &t->wasm->functions[t->function->index];
    t->local_count = body->local_count;
    t->local_types = function_local_types(t->function);
    t->stack = malloc((body->max_height + 1) * sizeof(*t->stack));
    t->code->origins = malloc(t->graph.step_count * sizeof(struct op_origin));
    bool has_sites = t->code->needs & (TAPVM_NEEDS_SITES | NEEDS_STEPPING);
    if (has_sites)
        t->step_needs = site_needs_of_steps(t->function, t->graph.steps, t->graph.step_count,
                                            t->code->needs & NEEDS_STEPPING);
    else
        find_shortcuts(&t->graph);
    size_t clause_count = t->graph.handlers.clauses.count;
    if (clause_count)
        t->code->landings = calloc(clause_count, sizeof(struct landing));
    t->has_failed = (clause_count && !t->code->landings) || !t->local_types || !t->stack ||
                    !t->code->origins || (has_sites && !t->step_needs);
    if (!t->has_failed)
        translate_body(t);

    t->code->cell_count = (uint32_t)t->cells.count;
    t->code->cells = shrink(t->cells.items, t->cells.count * sizeof(cell));
    t->code->position_count = (uint32_t)t->positions.count;
    t->code->positions = shrink(t->positions.items, t->positions.count * sizeof(struct position));
    t->code->origins = shrink(t->code->origins, t->code->origin_count * sizeof(struct op_origin));
    free(t->labels.items);
    free(t->step_needs);
    free(t->stack);
}

tapvm_error *code_translate(struct function *function, unsigned needs, struct code **code)
{
    struct translator t = {.function = function, .wasm = function->module->wasm};
    if (flow_graph_build(t.wasm, function->index, &t.graph))
        t.code = calloc(1, sizeof(*t.code));
    t.step = t.graph.steps;
    t.is_reachable = true;
    if (t.code) {
        t.code->needs = needs;
        t.code->function = function;
        translate_steps(&t);
    }
    flow_graph_free(&t.graph);
    if (!t.code || t.has_failed) {
        code_free(t.code);
        return error_out_of_memory();
    }
    *code = t.code;
    return NULL;
}
