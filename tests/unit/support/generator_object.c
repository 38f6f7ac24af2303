/* Generated structs, arrays, i31s and casts, and the types that they have. */
#include "tests/unit/support/generator_state.h"

#include "vm/module/encoding.h"

#define LEAST_LENGTH 8
/* Two of these make a collection due. */
#define LARGE_ARRAY_BYTES (3 << 20)

enum {
    RECURSION_GROUP_CODE = 0x4e,
    FINAL_SUBTYPE_CODE = 0x4f,
    SUBTYPE_CODE = 0x50,
    ARRAY_CODE = 0x5e,
    STRUCT_CODE = 0x5f,
    I16_CODE = 0x77,
    I8_CODE = 0x78,
};

static const struct field {
    wasm_type type;
    uint8_t bytes; /* 0 for a reference */
} fields[] = {
    {TAPVM_I32, 4}, {NODE_REFERENCE, 0}, {TAPVM_ANYREF, 0},    {TAPVM_I32, 1},
    {TAPVM_I64, 8}, {TAPVM_I32, 2},      {TAPVM_F32, 4},       {TAPVM_V128, 16},
    {TAPVM_F64, 8}, {TAPVM_FUNCREF, 0},  {TAPVM_EXTERNREF, 0},
};

/* Each struct has so many of the fields, and extends the one before. Then each has an array. */
static const uint32_t field_counts[STRUCT_TYPE_COUNT] = {4, 7, COUNT_OF(fields)};
_Static_assert(OBJECT_TYPE_COUNT == STRUCT_TYPE_COUNT + COUNT_OF(fields), "an array a field");

static bool is_packed(const struct field *field)
{
    return field->bytes == 1 || field->bytes == 2;
}

static void put_field(binary *out, const struct field *field)
{
    if (is_packed(field))
        put_byte(out, field->bytes == 1 ? I8_CODE : I16_CODE);
    else
        put_type(out, field->type);
    put_byte(out, true);
}

void put_object_types(binary *out)
{
    put_byte(out, RECURSION_GROUP_CODE);
    put_unsigned(out, OBJECT_TYPE_COUNT);
    for (uint32_t type = 0; type < STRUCT_TYPE_COUNT; type++) {
        put_byte(out, type + 1 < STRUCT_TYPE_COUNT ? SUBTYPE_CODE : FINAL_SUBTYPE_CODE);
        put_unsigned(out, type > 0);
        if (type > 0)
            put_unsigned(out, type - 1);
        put_byte(out, STRUCT_CODE);
        put_unsigned(out, field_counts[type]);
        for (uint32_t i = 0; i < field_counts[type]; i++)
            put_field(out, &fields[i]);
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        put_byte(out, ARRAY_CODE);
        put_field(out, &fields[i]);
    }
}

static uint32_t random_field(struct generator *g, wasm_type type)
{
    for (;;) {
        uint32_t field = below(g, COUNT_OF(fields));
        if (fields[field].type == type)
            return field;
    }
}

static uint32_t struct_with(struct generator *g, uint32_t field)
{
    uint32_t type = one_in(g, 2) ? 0 : below(g, STRUCT_TYPE_COUNT);
    while (field >= field_counts[type])
        type++;
    return type;
}

static uint32_t array_of(uint32_t field)
{
    return STRUCT_TYPE_COUNT + field;
}

static uint32_t random_object_type(struct generator *g)
{
    return below(g, one_in(g, 2) ? STRUCT_TYPE_COUNT : OBJECT_TYPE_COUNT);
}

static wasm_type random_cast_target(struct generator *g)
{
    static const wasm_type abstract[] = {TAPVM_ANYREF,  WASM_EQREF,
                                         WASM_I31REF,   WASM_STRUCTREF,
                                         WASM_ARRAYREF, TAPVM_ANYREF | WASM_HEAP_BOTTOM};
    wasm_type type = one_in(g, 2) ? PICK(g, abstract) : REFERENCE_TO(random_object_type(g));
    return one_in(g, 2) ? type : type | WASM_NON_NULL;
}

void generate_cast(struct generator *g, enum opcode opcode, wasm_type target)
{
    emit(g, opcode + !(target & WASM_NON_NULL));
    put_heap_type(&g->code, target);
}

static void emit_cast_branch(struct generator *g, enum opcode opcode, uint32_t depth,
                             wasm_type target)
{
    emit(g, opcode);
    put_byte(&g->code, target & WASM_NON_NULL ? 1 : 3); /* which of the two types may be null */
    put_unsigned(&g->code, depth);
    put_heap_type(&g->code, TAPVM_ANYREF);
    put_heap_type(&g->code, target);
}

void generate_random_cast_branch(struct generator *g, uint32_t depth)
{
    enum opcode opcode = one_in(g, 2) ? OP_BR_ON_CAST : OP_BR_ON_CAST_FAIL;
    emit_cast_branch(g, opcode, depth, random_cast_target(g));
}

void generate_reference_digest(struct generator *g, wasm_type type)
{
    if (!g->has_objects || type == TAPVM_EXTERNREF)
        emit(g, OP_REF_IS_NULL);
    else if (type == TAPVM_FUNCREF)
        generate_cast(g, OP_REF_TEST, REFERENCE_TO(type_of_shape(below(g, FUNCTION_COUNT))));
    else
        generate_cast(g, OP_REF_TEST, random_cast_target(g));
}

/* NOLINTBEGIN(misc-no-recursion): go_down bounds it */

void generate_default_object(struct generator *g, uint32_t type)
{
    if (type >= STRUCT_TYPE_COUNT)
        put_i32(&g->code, LEAST_LENGTH + (int32_t)below(g, LEAST_LENGTH));
    emit_indexed(g, type < STRUCT_TYPE_COUNT ? OP_STRUCT_NEW_DEFAULT : OP_ARRAY_NEW_DEFAULT, type);
}

static void emit_new_struct(struct generator *g, uint32_t type,
                            void (*generate)(struct generator *, wasm_type))
{
    for (uint32_t i = 0; i < field_counts[type]; i++)
        generate(g, fields[i].type);
    emit_indexed(g, OP_STRUCT_NEW, type);
}

void generate_object_constant(struct generator *g, wasm_type type)
{
    if (type == TAPVM_ANYREF && one_in(g, 3)) {
        generate_constant(g, TAPVM_I32);
        emit(g, OP_REF_I31);
    } else if (one_in(g, 3)) {
        emit_new_struct(g, below(g, STRUCT_TYPE_COUNT), generate_constant);
    } else {
        generate_default_object(g, below(g, type == TAPVM_ANYREF ? OBJECT_TYPE_COUNT : 2));
    }
}

static bool has_segment(const struct field *field)
{
    return field->bytes || field->type == TAPVM_FUNCREF;
}

static void emit_new(struct generator *g, uint32_t type)
{
    if (type < STRUCT_TYPE_COUNT)
        return emit_new_struct(g, type, generate_value);
    const struct field *field = &fields[type - STRUCT_TYPE_COUNT];
    if (has_segment(field) && one_in(g, 3)) {
        emit_bounded(g, 3);
        put_i32(&g->code, LEAST_LENGTH);
        emit_indexed(g, field->bytes ? OP_ARRAY_NEW_DATA : OP_ARRAY_NEW_ELEM, type);
        put_unsigned(&g->code, PASSIVE_SEGMENT);
    } else if (one_in(g, 3)) {
        for (uint32_t i = 0; i < LEAST_LENGTH; i++)
            generate_value(g, field->type);
        emit_indexed(g, OP_ARRAY_NEW_FIXED, type);
        put_unsigned(&g->code, LEAST_LENGTH);
    } else {
        generate_value(g, field->type);
        generate_value(g, TAPVM_I32);
        emit_with_constant(g, OP_I32_AND, one_in(g, 8) ? 0xfff : 0xf);
        emit_with_constant(g, OP_I32_ADD, LEAST_LENGTH);
        emit_indexed(g, OP_ARRAY_NEW, type);
    }
}

/* Some anyref if that is of the type. Otherwise what follows, up to the block's end. */
static void open_cast(struct generator *g, wasm_type target)
{
    generate_block(g, OP_BLOCK, (struct shape){.results = {1, {target}}}, false);
    generate_value(g, TAPVM_ANYREF);
    emit_cast_branch(g, OP_BR_ON_CAST, 0, target);
    emit(g, OP_DROP);
}

static void emit_risky_cast(struct generator *g, wasm_type target)
{
    (one_in(g, 2) ? generate_value : emit_null)(g, TAPVM_ANYREF);
    generate_cast(g, OP_REF_CAST, one_in(g, 3) ? target | WASM_NON_NULL : target);
}

/* It is not null, unless it takes a risk. */
static void emit_object(struct generator *g, uint32_t type)
{
    wasm_type target = REFERENCE_TO(type);
    if (takes_risk(g))
        return emit_risky_cast(g, target);
    switch (below(g, type ? 5 : 10)) {
    case 0:
        emit_new(g, type);
        break;
    case 1:
        open_cast(g, target | WASM_NON_NULL);
        emit_indexed(g, OP_GLOBAL_GET, FIRST_OBJECT_GLOBAL + type);
        generate_end(g);
        break;
    case 2 ... 4:
        emit_indexed(g, OP_GLOBAL_GET, FIRST_OBJECT_GLOBAL + type);
        if (one_in(g, 2)) {
            emit_indexed(g, OP_LOCAL_TEE, scratch_local(g, TAPVM_ANYREF));
            generate_cast(g, OP_REF_CAST, one_in(g, 2) ? target : target | WASM_NON_NULL);
        }
        break;
    default:
        generate_block(g, OP_BLOCK, (struct shape){.results = {1, {target}}}, false);
        generate_value(g, NODE_REFERENCE);
        emit_indexed(g, OP_BR_ON_NON_NULL, 0);
        generate_default_object(g, type);
        generate_end(g);
        if (one_in(g, 4))
            emit(g, OP_REF_AS_NON_NULL);
    }
}

static void emit_read(struct generator *g, wasm_type type)
{
    uint32_t field = random_field(g, type);
    uint32_t extension = is_packed(&fields[field]) ? 1 + below(g, 2) : 0;
    if (one_in(g, 2)) {
        uint32_t holder = struct_with(g, field);
        emit_object(g, holder);
        emit_indexed(g, OP_STRUCT_GET + extension, holder);
        put_unsigned(&g->code, field);
    } else {
        emit_object(g, array_of(field));
        emit_bounded(g, LEAST_LENGTH - 1);
        emit_indexed(g, OP_ARRAY_GET + extension, array_of(field));
    }
}

static void emit_object_query(struct generator *g)
{
    if (one_in(g, 3)) {
        emit_object(g, array_of(below(g, COUNT_OF(fields))));
        emit(g, OP_ARRAY_LEN);
    } else if (one_in(g, 2)) {
        generate_value(g, TAPVM_ANYREF);
        generate_cast(g, OP_REF_CAST, WASM_EQREF);
        generate_value(g, NODE_REFERENCE);
        emit(g, OP_REF_EQ);
    } else {
        if (takes_risk(g)) {
            emit_risky_cast(g, WASM_I31REF);
        } else {
            open_cast(g, WASM_I31REF | WASM_NON_NULL);
            generate_value(g, TAPVM_I32);
            emit(g, OP_REF_I31);
            generate_end(g);
        }
        emit(g, one_in(g, 2) ? OP_I31_GET_S : OP_I31_GET_U);
    }
}

void generate_from_objects(struct generator *g, wasm_type type)
{
    uint32_t choice = below(g, 6);
    if (type == TAPVM_I32 && choice < 3) {
        emit_object_query(g);
    } else if (type == TAPVM_EXTERNREF && choice < 4) {
        generate_value(g, TAPVM_ANYREF);
        emit(g, OP_EXTERN_CONVERT_ANY);
    } else if (type == TAPVM_ANYREF && choice == 0) {
        generate_value(g, TAPVM_EXTERNREF);
        emit(g, OP_ANY_CONVERT_EXTERN);
    } else if (type == TAPVM_ANYREF && choice < 4) {
        (one_in(g, 2) ? emit_new : emit_object)(g, random_object_type(g));
    } else if (type == NODE_REFERENCE && choice < 4) {
        (one_in(g, 2) ? emit_new : emit_object)(g, below(g, STRUCT_TYPE_COUNT));
    } else {
        emit_read(g, type);
    }
}

static void emit_array_write(struct generator *g, uint32_t field)
{
    uint32_t type = array_of(field), half = LEAST_LENGTH / 2 - 1;
    emit_object(g, type);
    emit_bounded(g, half);
    if (one_in(g, 2)) {
        bool fills = one_in(g, 3);
        generate_value(g, fields[field].type);
        if (fills)
            emit_bounded(g, half);
        return emit_indexed(g, fills ? OP_ARRAY_FILL : OP_ARRAY_SET, type);
    }
    bool copies = !has_segment(&fields[field]) || one_in(g, 3);
    enum opcode initialiser = fields[field].bytes ? OP_ARRAY_INIT_DATA : OP_ARRAY_INIT_ELEM;
    if (copies)
        emit_object(g, type);
    emit_bounded(g, half);
    emit_bounded(g, half);
    emit_indexed(g, copies ? OP_ARRAY_COPY : initialiser, type);
    put_unsigned(&g->code, copies ? type : PASSIVE_SEGMENT);
}

void generate_object_effect(struct generator *g)
{
    uint32_t field = below(g, COUNT_OF(fields)), choice = below(g, 16);
    if (choice == 0) {
        put_i32(&g->code, LARGE_ARRAY_BYTES / (int32_t)sizeof(int32_t));
        emit_indexed(g, OP_ARRAY_NEW_DEFAULT, array_of(0));
        emit(g, OP_DROP);
    } else if (choice < 4) {
        uint32_t type = random_object_type(g);
        emit_new(g, type);
        emit_indexed(g, OP_GLOBAL_SET, FIRST_OBJECT_GLOBAL + type);
    } else if (choice < 9) {
        uint32_t holder = struct_with(g, field);
        emit_object(g, holder);
        generate_value(g, fields[field].type);
        emit_indexed(g, OP_STRUCT_SET, holder);
        put_unsigned(&g->code, field);
    } else {
        emit_array_write(g, field);
    }
}

/* NOLINTEND(misc-no-recursion) */
