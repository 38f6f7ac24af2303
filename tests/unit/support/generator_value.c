/* Generated expressions and side effects. Operators come from the opcode table. */
#include "tests/unit/support/generator_state.h"

#include <math.h>

#include "vm/module/encoding.h"

/* NOLINTBEGIN(misc-no-recursion): go_down bounds it */

static bool is_float(wasm_type type)
{
    return type == TAPVM_F32 || type == TAPVM_F64;
}

static uint64_t random_integer(struct generator *g)
{
    if (one_in(g, 2))
        return below(g, 12) - UINT64_C(3);
    if (one_in(g, 2))
        return next_random(&g->random);
    static const uint8_t edges[] = {5, 6, 7, 8, 15, 16, 31, 31, 32, 63, 63};
    uint64_t power = UINT64_C(1) << edges[below(g, COUNT_OF(edges))];
    uint64_t value = power + below(g, 3) - 1;
    return one_in(g, 2) ? value : -value;
}

static double random_float(struct generator *g)
{
    static const double edges[] = {0,      -0.0, 0.5,      -1.5,      2.5, 1e-40,
                                   1e-310, 1e38, INFINITY, -INFINITY, NAN};
    if (one_in(g, 4))
        return edges[below(g, COUNT_OF(edges))];
    double value = (double)(int64_t)random_integer(g);
    return one_in(g, 2) ? value : value / 7;
}

static void put_float(struct generator *g, size_t size, double value)
{
    float narrow = (float)value;
    put_bytes(&g->code, size == sizeof(narrow) ? (void *)&narrow : &value, size);
}

static void emit_float(struct generator *g, wasm_type type, double value)
{
    emit(g, type == TAPVM_F32 ? OP_F32_CONST : OP_F64_CONST);
    put_float(g, type == TAPVM_F32 ? sizeof(float) : sizeof(double), value);
}

static void emit_integer(struct generator *g, wasm_type type, uint64_t value)
{
    emit(g, type == TAPVM_I32 ? OP_I32_CONST : OP_I64_CONST);
    put_signed(&g->code, type == TAPVM_I32 ? (int32_t)value : (int64_t)value);
}

/* Lanes of one shape, which are sometimes all the same. */
static void emit_vector(struct generator *g)
{
    size_t size = (size_t)1 << below(g, 4);
    bool has_floats = size >= sizeof(float) && one_in(g, 2), is_splat = one_in(g, 4);
    uint64_t start = g->random;
    emit(g, OP_V128_CONST);
    for (size_t at = 0; at < VECTOR_BYTES; at += size) {
        if (is_splat)
            g->random = start;
        if (has_floats)
            put_float(g, size, random_float(g));
        else
            put_bytes(&g->code, &(uint64_t){random_integer(g)}, size);
    }
}

void generate_constant(struct generator *g, wasm_type type)
{
    if (type == TAPVM_V128) {
        emit_vector(g);
    } else if (is_float(type)) {
        emit_float(g, type, random_float(g));
    } else if (!type_is_reference(type)) {
        emit_integer(g, type, random_integer(g));
    } else if (type == TAPVM_FUNCREF && !one_in(g, 4)) {
        emit_indexed(g, OP_REF_FUNC, below(g, FUNCTION_COUNT));
    } else if (wasm_erase(type) == TAPVM_ANYREF && g->has_objects && !one_in(g, 3)) {
        generate_object_constant(g, type);
    } else {
        emit_null(g, type);
    }
}

static uint32_t random_local(struct generator *g, wasm_type type)
{
    for (;;) {
        uint32_t index = below(g, g->local_count - TYPE_COUNT);
        if (g->locals[index] == type)
            return index;
    }
}

uint32_t scratch_local(const struct generator *g, wasm_type type)
{
    return g->local_count - TYPE_COUNT + rank_of(type);
}

/* Engines may differ in a NaN's bits, so those are fixed wherever they could be seen. */
void emit_nan_cleaning(struct generator *g, wasm_type type)
{
    if (!is_float(type))
        return;
    uint32_t scratch = scratch_local(g, type);
    emit_indexed(g, OP_LOCAL_TEE, scratch);
    emit_float(g, type, NAN);
    emit_indexed(g, OP_LOCAL_GET, scratch);
    emit_indexed(g, OP_LOCAL_GET, scratch);
    emit(g, type == TAPVM_F32 ? OP_F32_EQ : OP_F64_EQ);
    emit(g, OP_SELECT);
}

/* The size of the lanes in which a vector operator can make a NaN of its own, or 0. */
static size_t nan_lane_size(enum opcode opcode)
{
    switch (opcode) {
    case OP_F32X4_DEMOTE_F64X2_ZERO:
    case OP_F32X4_CEIL ... OP_F32X4_NEAREST:
    case OP_F32X4_SQRT ... OP_F32X4_MAX:
    case OP_F32X4_RELAXED_MADD ... OP_F32X4_RELAXED_NMADD:
    case OP_F32X4_RELAXED_MIN ... OP_F32X4_RELAXED_MAX:
        return sizeof(float);
    case OP_F64X2_PROMOTE_LOW_F32X4:
    case OP_F64X2_CEIL ... OP_F64X2_FLOOR:
    case OP_F64X2_TRUNC:
    case OP_F64X2_NEAREST:
    case OP_F64X2_SQRT ... OP_F64X2_MAX:
    case OP_F64X2_RELAXED_MADD ... OP_F64X2_RELAXED_NMADD:
    case OP_F64X2_RELAXED_MIN ... OP_F64X2_RELAXED_MAX:
        return sizeof(double);
    default:
        return 0;
    }
}

/* Any operator can see a vector's bits, so its NaNs are fixed as soon as they are made. */
static void emit_lane_cleaning(struct generator *g, size_t size)
{
    uint32_t scratch = scratch_local(g, TAPVM_V128);
    emit_indexed(g, OP_LOCAL_TEE, scratch);
    emit(g, OP_V128_CONST);
    for (size_t at = 0; at < VECTOR_BYTES; at += size)
        put_float(g, size, NAN);
    emit_indexed(g, OP_LOCAL_GET, scratch);
    emit_indexed(g, OP_LOCAL_GET, scratch);
    emit(g, size == sizeof(float) ? OP_F32X4_EQ : OP_F64X2_EQ);
    emit(g, OP_V128_BITSELECT);
}

void emit_bounded(struct generator *g, uint32_t mask)
{
    if (takes_risk(g)) {
        generate_value(g, TAPVM_I32);
    } else if (one_in(g, 3)) {
        put_i32(&g->code, (int32_t)below(g, mask + 1));
    } else {
        generate_value(g, TAPVM_I32);
        put_i32(&g->code, (int32_t)mask);
        emit(g, OP_I32_AND);
    }
}

void emit_with_immediates(struct generator *g, enum opcode opcode, uint32_t memory)
{
    const struct opcode_effect *effect = &opcode_effects[opcode];
    if (effect->access_bytes)
        emit_access(g, opcode, memory, random_offset(g, memory));
    else
        emit(g, opcode);
    unsigned lane_count = opcode_lane_count(effect);
    if (lane_count)
        put_byte(&g->code, (uint8_t)below(g, lane_count));
    for (unsigned i = 0; opcode == OP_I8X16_SHUFFLE && i < VECTOR_BYTES; i++)
        put_byte(&g->code, (uint8_t)below(g, 2 * VECTOR_BYTES));
}

/* Whether it is a load, or a numeric or vector operator. */
static bool is_operator(enum opcode opcode)
{
    const struct opcode_effect *effect = &opcode_effects[opcode];
    return !opcode_is_on_objects(opcode) && !opcode_is_wide(opcode) && !opcode_is_atomic(opcode) &&
           effect->is_fixed && effect->input_count && effect->result_count &&
           (effect->immediates == IMMEDIATE_NONE || effect->access_bytes ||
            opcode_is_vector(opcode));
}

static enum opcode random_operator(struct generator *g, wasm_type result)
{
    for (;;) {
        enum opcode opcode = below(g, OPCODE_COUNT);
        if (is_operator(opcode) && opcode_effects[opcode].result == result)
            return opcode;
    }
}

static void emit_divisor(struct generator *g, wasm_type type)
{
    bool is_guarded = !one_in(g, g->hazard / 4);
    if (one_in(g, 2)) {
        uint64_t value = random_integer(g);
        emit_integer(g, type, is_guarded ? value + ((uint32_t)value == 0) : value % 2);
        return;
    }
    generate_value(g, type);
    if (is_guarded) {
        emit_integer(g, type, 1);
        emit(g, type == TAPVM_I32 ? OP_I32_OR : OP_I64_OR);
    }
}

static void emit_truncated(struct generator *g, wasm_type type)
{
    if (takes_risk(g)) {
        emit_float(g, type, NAN);
    } else if (one_in(g, g->hazard / 4)) {
        generate_value(g, type);
    } else {
        emit_bounded(g, 0xffffff);
        emit(g, type == TAPVM_F32 ? OP_F32_CONVERT_I32_S : OP_F64_CONVERT_I32_S);
    }
}

static void emit_last_operand(struct generator *g, enum opcode opcode, wasm_type type)
{
    switch (opcode) {
    case OP_I32_DIV_S ... OP_I32_REM_U:
    case OP_I64_DIV_S ... OP_I64_REM_U:
        emit_divisor(g, type);
        break;
    case OP_I32_TRUNC_F32_S ... OP_I32_TRUNC_F64_U:
    case OP_I64_TRUNC_F32_S ... OP_I64_TRUNC_F64_U:
        emit_truncated(g, type);
        break;
    case OP_F32_COPYSIGN:
    case OP_F64_COPYSIGN:
    case OP_I32_REINTERPRET_F32:
    case OP_I64_REINTERPRET_F64:
    case OP_F32X4_SPLAT:
    case OP_F64X2_SPLAT:
    case OP_F32X4_REPLACE_LANE:
    case OP_F64X2_REPLACE_LANE:
        generate_value(g, type);
        emit_nan_cleaning(g, type);
        break;
    default:
        generate_value(g, type);
    }
}

static void emit_operation(struct generator *g, wasm_type type)
{
    enum opcode opcode = random_operator(g, type);
    const struct opcode_effect *effect = &opcode_effects[opcode];
    uint32_t memory = 0;
    for (unsigned i = 0; i < effect->input_count; i++) {
        if (i == 0 && effect->access_bytes)
            memory = emit_address(g);
        else if (i + 1 < effect->input_count)
            generate_value(g, effect->inputs[i]);
        else
            emit_last_operand(g, opcode, effect->inputs[i]);
    }
    emit_with_immediates(g, opcode, memory);
    if (nan_lane_size(opcode))
        emit_lane_cleaning(g, nan_lane_size(opcode));
}

static void emit_select(struct generator *g, wasm_type type)
{
    generate_value(g, type);
    generate_value(g, type);
    generate_value(g, TAPVM_I32);
    if (type_is_reference(type) || one_in(g, 4)) {
        emit_indexed(g, OP_SELECT_TYPED, 1);
        put_type(&g->code, type);
    } else {
        emit(g, OP_SELECT);
    }
}

static void emit_query(struct generator *g)
{
    if (!one_in(g, 4))
        return generate_size_query(g);
    wasm_type type = random_reference_type(g);
    generate_value(g, type);
    generate_reference_digest(g, type);
}

static void emit_wide_arithmetic(struct generator *g)
{
    enum opcode opcode = OP_I64_ADD128 + below(g, OP_I64_MUL_WIDE_U - OP_I64_ADD128 + 1);
    for (int i = opcode <= OP_I64_SUB128 ? 4 : 2; i > 0; i--)
        generate_value(g, TAPVM_I64);
    emit(g, opcode);
    if (one_in(g, 2))
        emit(g, OP_I64_SUB);
    else
        emit_sink(g, TAPVM_I64);
}

static void emit_leaf(struct generator *g, wasm_type type)
{
    if (g->pointer_count && !one_in(g, 3))
        generate_load(g, type);
    else if (one_in(g, 3))
        generate_constant(g, type);
    else if (one_in(g, 5))
        emit_indexed(g, OP_GLOBAL_GET, rank_of(type));
    else
        emit_indexed(g, OP_LOCAL_GET, random_local(g, type));
}

static void emit_compound(struct generator *g, wasm_type type)
{
    uint32_t choice = below(g, 16);
    if (g->pointer_count) {
        (choice < 2 ? emit_select : emit_operation)(g, type);
    } else if (choice < 2) {
        generate_control(g, (struct type_list){1, {type}});
    } else if (choice < 4) {
        generate_value(g, type);
        emit_indexed(g, OP_LOCAL_TEE, random_local(g, type));
    } else if (choice < 6) {
        generate_value(g, type);
        emit_statement(g); /* while the value waits on the stack */
    } else if (choice == 6) {
        emit_select(g, type);
    } else if (choice == 7 && type == TAPVM_I32) {
        emit_query(g);
    } else if (choice == 7 && type == TAPVM_I64) {
        emit_wide_arithmetic(g);
    } else if (g->has_objects && choice >= (type_is_reference(type) ? 8 : 13)) {
        generate_from_objects(g, type);
    } else if (type_is_reference(type)) {
        generate_table_read(g, type);
    } else {
        emit_operation(g, type);
    }
}

void generate_value(struct generator *g, wasm_type type)
{
    if (below(g, MAX_DEPTH + 3) < (uint32_t)g->depth + 3 || !go_down(g)) {
        emit_leaf(g, type);
        return;
    }
    emit_compound(g, type);
    g->depth--;
}

/* Turns a vector into an i64 that depends on all its bits. */
static void emit_vector_digest(struct generator *g)
{
    uint32_t scratch = scratch_local(g, TAPVM_V128);
    emit_indexed(g, OP_LOCAL_TEE, scratch);
    emit_indexed(g, OP_I64X2_EXTRACT_LANE, 0);
    emit_integer(g, TAPVM_I64, 65599);
    emit(g, OP_I64_MUL);
    emit_indexed(g, OP_LOCAL_GET, scratch);
    emit_indexed(g, OP_I64X2_EXTRACT_LANE, 1);
    emit(g, OP_I64_ADD);
}

static void emit_checksum_update(struct generator *g, wasm_type type)
{
    emit_nan_cleaning(g, type);
    if (is_float(type))
        emit(g, type == TAPVM_F32 ? OP_I32_REINTERPRET_F32 : OP_I64_REINTERPRET_F64);
    if (type_is_reference(type))
        generate_reference_digest(g, type);
    if (type == TAPVM_V128)
        emit_vector_digest(g);
    else if (type != TAPVM_I64 && type != TAPVM_F64)
        emit(g, OP_I64_EXTEND_I32_U);
    emit_indexed(g, OP_GLOBAL_GET, CHECKSUM_GLOBAL);
    emit_integer(g, TAPVM_I64, 1000003);
    emit(g, OP_I64_MUL);
    emit(g, OP_I64_ADD);
    emit_indexed(g, OP_GLOBAL_SET, CHECKSUM_GLOBAL);
}

void emit_sink(struct generator *g, wasm_type type)
{
    uint32_t choice = below(g, 12);
    if (choice == 0)
        emit(g, OP_DROP);
    else if (choice == 1)
        emit_indexed(g, OP_GLOBAL_SET, rank_of(type));
    else if (choice < 6)
        emit_checksum_update(g, type);
    else
        emit_indexed(g, OP_LOCAL_SET, random_local(g, type));
}

void emit_effect(struct generator *g)
{
    static void (*const effects[])(struct generator *) = {
        emit_store,
        emit_store,
        emit_store,
        emit_store,
        emit_store,
        emit_update,
        emit_dead_load,
        generate_bulk_memory,
        generate_table_write,
        generate_table_copy,
        generate_segment_drop,
        generate_atomic,
        generate_atomic,
    };
    if (g->has_objects && one_in(g, 4)) {
        generate_object_effect(g);
    } else if (one_in(g, 3)) {
        effects[below(g, COUNT_OF(effects))](g);
    } else {
        wasm_type type = random_type(g);
        generate_value(g, type);
        emit_sink(g, type);
    }
}

/* NOLINTEND(misc-no-recursion) */
