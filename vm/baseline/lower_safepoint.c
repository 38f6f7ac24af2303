/*
 * Where baseline code meets the runtime: its entry, its polls and probes, and where a running frame
 * comes in at a loop or leaves. Either is a copy of the slots. vm/tiering/safepoint.c has the
 * protocol.
 */
#include "vm/baseline/lowering_state.h"

/* So that a frame often stops at an outer loop, where optimised code can be entered. */
#define OUTER_LOOP_COST 256
#define MOST_UNROLLED_CLEARS 16

/* Between the native frame and the interpreter's that SCRATCH_2 points to. */
static void copy_slots(struct lowering *l, bool is_leaving)
{
    struct assembly *a = &l->code;
    uint32_t count = l->local_count + l->wasm->functions[l->function->index].max_height;
    if (l->is_in_frame || !count)
        return;
    unsigned own = integer_parameter(0), left = integer_parameter(1);
    unsigned bytes = (unsigned)-l->slot_stride;
    struct place native = at_offset(own, 0);
    struct place interpreted = at_offset(SCRATCH_2, offsetof(struct frame, slots));
    asm_address(a, own, l->first_slot, WORD_BYTES);
    asm_constant(a, left, count - 1);
    uint32_t again = label_new(a);
    label_bind(a, again);
    asm_load(a, VECTOR_SCRATCH, is_leaving ? native : interpreted, bytes);
    asm_store(a, is_leaving ? interpreted : native, in_register(VECTOR_SCRATCH), bytes);
    asm_operate(a, DO_ADD, in_register(own), immediate(l->slot_stride), WORD_BYTES);
    asm_operate(a, DO_ADD, in_register(SCRATCH_2), immediate(sizeof(union slot)), WORD_BYTES);
    asm_operate(a, DO_SUBTRACT, in_register(left), immediate(1), sizeof(uint32_t));
    asm_jump(a, opposite(IF_NEGATIVE), again);
}

/* A vector at a time, which may reach into the first operand's slot. */
static void clear_locals(struct lowering *l)
{
    struct assembly *a = &l->code;
    uint32_t first = l->function->signature->parameter_count;
    int64_t stores = howmany((int64_t)(l->local_count - first) * -l->slot_stride, VECTOR_BYTES);
    if (!stores)
        return;
    struct place top = further_on(slot_place(l, first), -l->slot_stride);
    asm_constant(a, VECTOR_SCRATCH, 0);
    if (stores <= MOST_UNROLLED_CLEARS) {
        for (int64_t i = 1; i <= stores; i++)
            asm_store(a, further_on(top, -i * VECTOR_BYTES), in_register(VECTOR_SCRATCH),
                      VECTOR_BYTES);
        return;
    }
    asm_constant(a, SCRATCH, (uint64_t)(-stores * VECTOR_BYTES));
    uint32_t again = label_new(a);
    label_bind(a, again);
    asm_store(a, at_index(top.reg, SCRATCH, 0, top.value), in_register(VECTOR_SCRATCH),
              VECTOR_BYTES);
    asm_operate(a, DO_ADD, in_register(SCRATCH), immediate(VECTOR_BYTES), WORD_BYTES);
    asm_jump(a, IF_NEGATIVE, again);
}

static void spend_budget(struct lowering *l, uint32_t cost, uint32_t if_spent)
{
    if (!l->recipe->takes_heat)
        return;
    asm_operate(&l->code, DO_SUBTRACT, IN_INSTANCE(native_budget), immediate(cost),
                sizeof(int32_t));
    asm_jump(&l->code, IF_NEGATIVE, if_spent);
}

/* The loop's offset goes past each loop's entry, in SCRATCH. */
static void check_for_loop_entry(struct lowering *l)
{
    struct assembly *a = &l->code;
    uint32_t entering = begin_cold(l);
    asm_load(a, SCRATCH_2, IN_INSTANCE(entering_frame), WORD_BYTES);
    copy_slots(l, false);
    asm_load(a, SCRATCH, IN_INSTANCE(entering_loop), sizeof(uint32_t));
    asm_store(a, IN_INSTANCE(entering_loop), immediate(0), sizeof(uint32_t));
    l->next_entry = label_new(a);
    asm_jump(a, ALWAYS, l->next_entry);
    end_cold(l);
    jump_if(l, IN_INSTANCE(entering_loop), IF_NOT_EQUAL, immediate(0), sizeof(uint32_t), entering);
}

void lower_loop_entry(struct lowering *l)
{
    struct assembly *a = &l->code;
    uint32_t offset = l->step->instruction.offset, entry = label_new(a);
    a->has_failed |= !ARRAY_PUSH(&l->image->entry_loops, offset);
    label_bind(a, entry);
    begin_cold(l);
    label_bind(a, l->next_entry);
    jump_if(l, in_register(SCRATCH), IF_EQUAL, immediate(offset), sizeof(uint32_t), entry);
    l->next_entry = label_new(a);
    asm_jump(a, ALWAYS, l->next_entry);
    end_cold(l);
}

/* The arguments are still in their registers, for the helper. */
static void check_stack(struct lowering *l)
{
    uint32_t slowly = begin_cold(l);
    asm_tail_call(&l->code, l->saved, find_helper(l, HELPER_CALL_SLOWLY));
    end_cold(l);
    jump_if(l, in_register(STACK_POINTER), IF_BELOW, IN_INSTANCE(stack_limit), WORD_BYTES, slowly);
    spend_budget(l, 1, slowly);
}

void lower_prologue(struct lowering *l, bool has_loop)
{
    struct assembly *a = &l->code;
    size_t callable_offset =
        offsetof(tapvm_instance, callables) + l->function->index * sizeof(tapvm_callable);
    asm_address(a, INSTANCE_REGISTER, at_offset(FIRST_ARGUMENT, -(int64_t)callable_offset),
                WORD_BYTES);
    asm_load(a, MEMORY_REGISTER, IN_INSTANCE(memory_base), WORD_BYTES);
    if (l->branch_counts)
        asm_constant(a, BRANCH_COUNTS_REGISTER, (uintptr_t)l->branch_counts);
    if (l->is_in_frame)
        asm_load(a, GUEST_FRAME_REGISTER, IN_INSTANCE(entering_frame), WORD_BYTES);
    l->leave = label_new(a);
    if (has_loop)
        check_for_loop_entry(l);
    /* The interpreter has checked and filled its own frame. */
    if (l->is_in_frame)
        return;
    for (uint32_t i = 0; i < l->local_count; i++)
        l->has_vector |= l->local_types[i] == TAPVM_V128;
    check_stack(l);
    receive_parameters(l);
    clear_locals(l);
}

void lower_shared_exits(struct lowering *l)
{
    struct assembly *a = &l->code;
    begin_cold(l);
    label_bind(a, l->leave);
    asm_move(a, SCRATCH_2, INTEGER_RESULT);
    copy_slots(l, true);
    load_callable(l, FIRST_ARGUMENT, l->function->index);
    asm_tail_call(a, l->saved, find_helper(l, HELPER_RESUME));
    if (l->next_entry) {
        label_bind(a, l->next_entry);
        asm_unreachable(a);
    }
    end_cold(l);
}

/* Its stub keeps every register but the answer's. */
static void call_poll(struct lowering *l, enum position_kind kind)
{
    mark_site(l, kind);
    operands_copy_out(l);
    asm_call(&l->code, find_helper(l, HELPER_BASELINE_POLL));
}

static void poll_if_due(struct lowering *l, enum position_kind kind, uint32_t cost,
                        uint32_t if_told)
{
    uint32_t stay = label_new(&l->code), polling = begin_cold(l);
    call_poll(l, kind);
    jump_if_zero(l, INTEGER_RESULT, stay);
    asm_jump(&l->code, ALWAYS, if_told);
    end_cold(l);
    if (cost)
        spend_budget(l, cost, polling);
    jump_if(l, in_register(FRAME_POINTER), IF_NOT_BELOW, IN_INSTANCE(watermark), WORD_BYTES,
            polling);
    label_bind(&l->code, stay);
}

void poll_at_loop(struct lowering *l, const struct wasm_step *loop)
{
    const struct wasm_step *step = l->step;
    bool is_outer = step == loop && enters_loop_nest(flow_block(&l->graph, loop));
    l->step = loop;
    poll_if_due(l, AT_LOOP, is_outer ? OUTER_LOOP_COST : 1, l->leave);
    l->step = step;
}

void poll_after_call(struct lowering *l)
{
    poll_if_due(l, AT_CALL, 0, label_for_answer(l));
}

void poll_after_throw(struct lowering *l)
{
    call_poll(l, AT_CALL);
    asm_jump(&l->code, ALWAYS, label_for_answer(l));
}

void lower_probe(struct lowering *l, enum site_event event, enum position_kind kind)
{
    struct site_table *table = &l->image->probes;
    operands_settle_below(l, l->height);
    for (; l->described < l->height; l->described++)
        l->code.has_failed |=
            !site_table_describe(table, l->described, l->stack[l->described].type);
    uint32_t index = (uint32_t)table->sites.count;
    l->code.has_failed |=
        !site_table_add(table, event, wasm_step_describe(l->wasm, l->step), l->height);
    mark_site(l, kind);
    call_runtime(l, HELPER_FIRE, &index, 1);
    cache_after_call(l);
    if (event != SITE_FUNCTION_RETURN)
        jump_if(l, in_register(INTEGER_RESULT), IF_NOT_EQUAL, immediate(0), WORD_BYTES, l->leave);
}
