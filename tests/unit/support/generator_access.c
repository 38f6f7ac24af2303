/*
 * Generated loads and stores, in the shapes that a code generator likes to drop, merge, or fold
 * into a neighbour. Any of those may move a trap.
 */
#include "tests/unit/support/generator_state.h"

#include "vm/module/encoding.h"

#define MOST_STATEMENTS 4
/* No generated memory grows this far. */
#define OUT_OF_BOUNDS_BIT 24
#define NAMES_ITS_MEMORY 0x40

/* NOLINTBEGIN(misc-no-recursion): go_down bounds it */

uint64_t random_offset(struct generator *g, uint32_t memory)
{
    static const uint32_t far_offsets[] = {WASM_PAGE_BYTES - DATA_BYTES / 2, INT32_MAX, UINT32_MAX};
    static const uint64_t wide_offsets[] = {UINT64_C(1) << 32, UINT64_C(1) << 36, UINT64_MAX};
    if (takes_risk(g))
        return g->is_wide_memory[memory] && one_in(g, 2) ? PICK(g, wide_offsets)
                                                         : PICK(g, far_offsets);
    return one_in(g, 2) ? 0 : below(g, DATA_BYTES);
}

void emit_access(struct generator *g, enum opcode opcode, uint32_t memory, uint64_t offset)
{
    uint32_t natural = (uint32_t)__builtin_ctz(opcode_effects[opcode].access_bytes);
    uint32_t alignment = opcode_is_atomic(opcode) ? natural : below(g, natural + 1);
    emit_indexed(g, opcode, memory ? alignment | NAMES_ITS_MEMORY : alignment);
    if (memory)
        put_unsigned(&g->code, memory);
    put_unsigned(&g->code, offset);
}

void generate_load(struct generator *g, wasm_type type)
{
    for (;;) {
        enum opcode opcode = below(g, OPCODE_COUNT);
        const struct opcode_effect *effect = &opcode_effects[opcode];
        if (!opcode_is_atomic(opcode) && effect->access_bytes && effect->input_count == 1 &&
            effect->result == type) {
            emit_with_immediates(g, opcode, emit_address(g));
            return;
        }
    }
}

static void emit_loaded_condition(struct generator *g)
{
    generate_load(g, TAPVM_I32);
    if (one_in(g, 3)) {
        emit_with_constant(g, OP_I32_AND, 1 << below(g, 16));
    } else if (!one_in(g, 4)) {
        generate_value(g, TAPVM_I32);
        emit(g, OP_I32_EQ + below(g, OP_I32_GE_U - OP_I32_EQ + 1));
    }
}

static void emit_loaded_i32(struct generator *g)
{
    switch (below(g, 8)) {
    case 0:
        generate_load(g, TAPVM_I64);
        emit(g, OP_I32_WRAP_I64);
        break;
    case 1:
        generate_load(g, TAPVM_V128);
        emit_with_immediates(g, one_in(g, 2) ? OP_I32X4_EXTRACT_LANE : OP_I8X16_EXTRACT_LANE_U, 0);
        break;
    case 2:
        emit_loaded_condition(g);
        break;
    case 3:
        generate_load(g, TAPVM_I32);
        generate_value(g, TAPVM_I32);
        emit_loaded_condition(g);
        emit(g, OP_SELECT);
        break;
    case 4:
        generate_load(g, TAPVM_I32);
        emit(g, one_in(g, 2) ? OP_I32_EXTEND8_S : OP_I32_EXTEND16_S);
        break;
    default:
        generate_load(g, TAPVM_I32);
    }
}

/* An index into a table, a field of bits, or a tagged pointer, which may well lead nowhere. */
static void emit_loaded_address(struct generator *g)
{
    static const int32_t masks[] = {0xff, 0xfc, 0x7ff8, 0xffff, 0x3f};
    emit_loaded_i32(g);
    if (one_in(g, 4))
        emit_with_constant(g, one_in(g, 2) ? OP_I32_SHL : OP_I32_SHR_U, 1 << below(g, 5));
    if (!one_in(g, g->pointer_count ? 4 : g->hazard))
        emit_with_constant(g, OP_I32_AND, PICK(g, masks));
    else if (!one_in(g, 3))
        emit_with_constant(g, OP_I32_AND, ~7);
}

static void emit_narrow_address(struct generator *g)
{
    if (one_in(g, 3) && go_down(g)) {
        emit_loaded_address(g);
        g->depth--;
    } else if (g->pointer_count) {
        emit_indexed(g, OP_LOCAL_GET, g->pointers_used++ % g->pointer_count);
    } else {
        emit_bounded(g, DATA_BYTES - 1);
    }
    if (one_in(g, 4))
        emit_with_constant(g, OP_I32_ADD, (int32_t)below(g, 16));
}

static uint32_t emit_choice_of_memory(struct generator *g)
{
    uint32_t memory = below(g, g->memory_count);
    generate_widening(g, g->is_wide_memory[memory]);
    return memory;
}

uint32_t emit_address(struct generator *g)
{
    emit_narrow_address(g);
    return emit_choice_of_memory(g);
}

static enum opcode random_store(struct generator *g)
{
    for (;;) {
        enum opcode opcode = below(g, OPCODE_COUNT);
        if (!opcode_is_atomic(opcode) && opcode_effects[opcode].access_bytes &&
            !opcode_effects[opcode].result_count)
            return opcode;
    }
}

void emit_store(struct generator *g)
{
    enum opcode opcode = random_store(g);
    wasm_type type = opcode_effects[opcode].inputs[1];
    uint32_t memory = emit_address(g);
    if (one_in(g, 4)) {
        generate_constant(g, type);
    } else {
        generate_value(g, type);
        emit_nan_cleaning(g, type);
    }
    emit_with_immediates(g, opcode, memory);
}

/* Loads, modifies, and stores to the same place. */
void emit_update(struct generator *g)
{
    static const struct update {
        enum opcode load, store, first_operator, last_operator;
    } updates[] = {
        {OP_I32_LOAD, OP_I32_STORE, OP_I32_ADD, OP_I32_MUL},
        {OP_I32_LOAD, OP_I32_STORE, OP_I32_AND, OP_I32_ROTR},
        {OP_I32_LOAD8_U, OP_I32_STORE8, OP_I32_AND, OP_I32_SHL},
        {OP_I32_LOAD16_S, OP_I32_STORE16, OP_I32_ADD, OP_I32_SUB},
        {OP_I64_LOAD, OP_I64_STORE, OP_I64_ADD, OP_I64_SUB},
        {OP_I64_LOAD32_U, OP_I64_STORE32, OP_I64_AND, OP_I64_SHL},
        {OP_V128_LOAD, OP_V128_STORE, OP_V128_AND, OP_V128_XOR},
    };
    struct update update = PICK(g, updates);
    uint32_t memory = emit_address(g);
    uint64_t offset = random_offset(g, memory);
    uint32_t scratch = scratch_local(g, g->is_wide_memory[memory] ? TAPVM_I64 : TAPVM_I32);
    emit_indexed(g, OP_LOCAL_TEE, scratch);
    emit_indexed(g, OP_LOCAL_GET, scratch);
    emit_access(g, update.load, memory, offset);
    (one_in(g, 2) ? generate_constant : generate_value)(g, opcode_effects[update.load].result);
    emit(g, update.first_operator + below(g, update.last_operator - update.first_operator + 1));
    emit_access(g, update.store, memory, offset);
}

/* No other thread runs, so a wait gets no time. */
void generate_atomic(struct generator *g)
{
    static const enum opcode waits[] = {OP_MEMORY_ATOMIC_WAIT32, OP_MEMORY_ATOMIC_WAIT64};
    enum opcode opcode =
        one_in(g, 6) ? PICK(g, waits)
                     : OP_MEMORY_ATOMIC_NOTIFY + below(g, OPCODE_COUNT - OP_MEMORY_ATOMIC_NOTIFY);
    if (opcode == OP_ATOMIC_FENCE ||
        (opcode_is_wait(opcode) && !g->has_shared_memory && !takes_risk(g)))
        return emit_indexed(g, OP_ATOMIC_FENCE, 0);
    const struct opcode_effect *effect = &opcode_effects[opcode];
    int32_t mask = takes_risk(g) ? -1 : -effect->access_bytes;
    emit_narrow_address(g);
    emit_with_constant(g, OP_I32_AND, mask);
    uint32_t memory = emit_choice_of_memory(g);
    for (unsigned i = 1; i < effect->input_count; i++) {
        if (opcode_is_wait(opcode) && i == 2)
            emit_indexed(g, OP_I64_CONST, 0);
        else
            (one_in(g, 2) ? generate_constant : generate_value)(g, effect->inputs[i]);
    }
    emit_access(g, opcode, memory, random_offset(g, memory) & (uint64_t)(int64_t)mask);
    if (effect->result_count)
        emit_sink(g, effect->result);
}

/* Its value is dropped, or turns out not to matter. It must trap all the same. */
void emit_dead_load(struct generator *g)
{
    wasm_type type = value_types[below(g, NUMBER_TYPE_COUNT)];
    generate_load(g, type);
    if (one_in(g, 2)) {
        emit(g, OP_DROP);
        return;
    }
    generate_constant(g, type);
    emit_with_constant(g, OP_SELECT, 0);
    emit_sink(g, type);
}

/* NOLINTEND(misc-no-recursion) */

static void emit_computation(struct generator *g)
{
    wasm_type type = value_types[below(g, NUMBER_TYPE_COUNT)];
    generate_value(g, type);
    emit_sink(g, type);
}

static void emit_guarded_update(struct generator *g)
{
    emit_loaded_condition(g);
    emit(g, OP_IF);
    put_byte(&g->code, WASM_EMPTY_BLOCK_CODE);
    emit_update(g);
    emit(g, OP_END);
}

/* It is not chosen just when it faults, so a load that has moved behind a branch loses its trap. */
static void emit_selected_load(struct generator *g)
{
    wasm_type type = one_in(g, 2) ? TAPVM_I32 : TAPVM_I64;
    uint32_t pointer = below(g, g->pointer_count);
    generate_constant(g, type);
    emit_indexed(g, OP_LOCAL_GET, pointer);
    emit_with_immediates(g, type == TAPVM_I32 ? OP_I32_LOAD : OP_I64_LOAD,
                         emit_choice_of_memory(g));
    emit_indexed(g, OP_LOCAL_GET, pointer);
    emit_with_constant(g, OP_I32_AND, 1 << OUT_OF_BOUNDS_BIT);
    emit(g, OP_SELECT);
    emit_sink(g, type);
}

void emit_code_of_accesses(struct generator *g)
{
    static void (*const statements[])(struct generator *) = {
        emit_computation, emit_computation, emit_computation,    emit_store,
        emit_update,      emit_dead_load,   emit_guarded_update, emit_selected_load,
    };
    g->pointers_used = 0;
    for (uint32_t count = 1 + below(g, MOST_STATEMENTS); count > 0; count--) {
        g->budget = 3;
        PICK(g, statements)(g);
    }
    emit(g, OP_END);
}

/* The fuel, which these programs do not burn, says whose turn it is to be out of bounds. */
void emit_pointer_arguments(struct generator *g)
{
    emit_indexed(g, OP_GLOBAL_GET, FUEL_GLOBAL);
    emit_with_constant(g, OP_I32_ADD, 1);
    emit_with_constant(g, OP_I32_REM_U, (int32_t)g->pointer_count + 1);
    emit_indexed(g, OP_GLOBAL_SET, FUEL_GLOBAL);
    for (uint32_t i = 0; i < g->pointer_count; i++) {
        emit_indexed(g, OP_GLOBAL_GET, FUEL_GLOBAL);
        emit_with_constant(g, OP_I32_EQ, (int32_t)i);
        emit_with_constant(g, OP_I32_SHL, OUT_OF_BOUNDS_BIT);
        /* Half point past the data, at zeros, so that a tagged pointer leads somewhere. */
        emit_with_constant(g, OP_I32_ADD, (int32_t)below(g, 2 * DATA_BYTES));
    }
}
