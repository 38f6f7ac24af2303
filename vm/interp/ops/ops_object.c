/* The handlers of typed references, structs, arrays and i31. */
#include "vm/heap/heap.h"
#include "vm/interp/ops/handler.h"
#include "vm/runtime/objects/object_instructions.h"

#define REQUIRE(condition, kind)                                                                   \
    if (UNLIKELY(!(condition)))                                                                    \
        TAIL return TRAP(kind);

OP(op_object_in_runtime)
{
    frame->ip = ip + 1;
    enum trap_kind trap =
        run_object_instruction(instance, OPERAND(1), OPERAND(2), OPERAND(3), SLOT(0));
    REQUIRE(!trap, trap)
    /* It may have taken long. */
    budget -= budget / 16;
    FORGET_ACCUMULATORS();
    TAIL return NEXT(4);
}

struct new_operands {
    cell result, type[2], size_class, cell_bytes, field_count;
    struct {
        cell slot, offset, bytes;
    } fields[];
};

/* `acc` is the object. */
OUT_OF_LINE static OP(fill_struct)
{
    const struct new_operands *new = (const struct new_operands *)&OPERAND(0);
    struct object *object = (struct object *)acc;
    object->type = pointer_at(new->type);
    size_t count = new->field_count;
    for (size_t i = 0; i < count; i++)
        field_write(object->fields + new->fields[i].offset, slot_at(frame, new->fields[i].slot),
                    new->fields[i].bytes);
    SLOT(0)->bits = acc;
    ip = (const cell *)&new->fields[count];
    TAIL return RUN(ip);
}

OUT_OF_LINE static OP(allocate_struct)
{
    frame->ip = ip + 1;
    void *object = heap_allocate(instance->store, struct_bytes(pointer_at(&OPERAND(1))), false);
    REQUIRE(object, TRAP_HEAP_EXHAUSTED)
    FORGET_ACCUMULATORS();
    acc = (uintptr_t)object;
    TAIL return PASS_TO(fill_struct, ip);
}

OP(op_struct_new)
{
    const struct new_operands *new = (const struct new_operands *)&OPERAND(0);
    struct heap_run *run = &instance->store->heap.runs[new->size_class];
    if (UNLIKELY(run->next == run->end))
        TAIL return PASS_TO(allocate_struct, ip);
    acc = (uintptr_t)run->next;
    run->next += new->cell_bytes;
    TAIL return PASS_TO(fill_struct, ip);
}

/* A float travels as its bits. */
#define LOAD_NUMBER(type, address)                                                                 \
    type value;                                                                                    \
    memcpy(&value, address, sizeof(value));                                                        \
    SET_RESULT(i64, sizeof(type) == sizeof(i64) ? (i64)value : (i32)value);
#define LOAD_VECTOR(type, address) memcpy(SLOT(0), address, sizeof(type));

/* The field's type is also its size, and says how it is extended. */
#define EACH_FIELD_FORM(X)                                                                         \
    X(FIELD_S8, int8_t, LOAD_NUMBER)                                                               \
    X(FIELD_U8, uint8_t, LOAD_NUMBER)                                                              \
    X(FIELD_S16, int16_t, LOAD_NUMBER)                                                             \
    X(FIELD_U16, uint16_t, LOAD_NUMBER)                                                            \
    X(FIELD_32, uint32_t, LOAD_NUMBER)                                                             \
    X(FIELD_64, uint64_t, LOAD_NUMBER)                                                             \
    X(FIELD_128, union slot, LOAD_VECTOR)

#define GET_HANDLERS(form, type, load, place)                                                      \
    static OP(struct_get_##form##_##place)                                                         \
    {                                                                                              \
        const struct object *object = (const struct object *)INPUT(i64, place, 1);                 \
        REQUIRE(object, TRAP_NULL_STRUCT)                                                          \
        load(type, object->fields + OPERAND(1 + CELLS(i64, place)));                               \
        TAIL return NEXT(2 + CELLS(i64, place));                                                   \
    }                                                                                              \
    static OP(array_get_##form##_##place)                                                          \
    {                                                                                              \
        const struct array *array = SLOT(1)->ref;                                                  \
        size_t index = INPUT(i32, place, 2);                                                       \
        REQUIRE(array, TRAP_NULL_ARRAY)                                                            \
        REQUIRE(index < array->length, TRAP_ARRAY_BOUNDS)                                          \
        load(type, array->elements + index * sizeof(type));                                        \
        TAIL return NEXT(2 + CELLS(i32, place));                                                   \
    }

#define FIELD_HANDLERS(form, type, load)                                                           \
    GET_HANDLERS(form, type, load, SLOT)                                                           \
    GET_HANDLERS(form, type, load, ACC)                                                            \
    static OP(struct_set_##form)                                                                   \
    {                                                                                              \
        struct object *object = SLOT(0)->ref;                                                      \
        REQUIRE(object, TRAP_NULL_STRUCT)                                                          \
        memcpy(object->fields + OPERAND(2), SLOT(1), sizeof(type));                                \
        TAIL return NEXT(3);                                                                       \
    }                                                                                              \
    static OP(array_set_##form)                                                                    \
    {                                                                                              \
        struct array *array = SLOT(0)->ref;                                                        \
        size_t index = SLOT(1)->i32;                                                               \
        REQUIRE(array, TRAP_NULL_ARRAY)                                                            \
        REQUIRE(index < array->length, TRAP_ARRAY_BOUNDS)                                          \
        memcpy(array->elements + index * sizeof(type), SLOT(2), sizeof(type));                     \
        TAIL return NEXT(3);                                                                       \
    }
EACH_FIELD_FORM(FIELD_HANDLERS)

#define FIELD_ROW(form, ...)                                                                       \
    [form] = {.struct_get = {struct_get_##form##_SLOT, struct_get_##form##_ACC},                   \
              .array_get = {array_get_##form##_SLOT, array_get_##form##_ACC},                      \
              .struct_set = struct_set_##form,                                                     \
              .array_set = array_set_##form},
const struct field_ops field_ops[] = {EACH_FIELD_FORM(FIELD_ROW)};

static OP(array_len)
{
    const struct array *array = SLOT(1)->ref;
    REQUIRE(array, TRAP_NULL_ARRAY)
    SET_RESULT(i32, array->length);
    TAIL return NEXT(2);
}

static OP(ref_eq)
{
    SET_RESULT(i32, SLOT(1)->bits == SLOT(2)->bits);
    TAIL return NEXT(3);
}

static OP(ref_i31)
{
    SET_RESULT(i64, i31_from(SLOT(1)->i32));
    TAIL return NEXT(2);
}

static OP(i31_get_s)
{
    REQUIRE(SLOT(1)->i32, TRAP_NULL_I31)
    SET_RESULT(i32, (int32_t)SLOT(1)->i32 >> 1);
    TAIL return NEXT(2);
}

static OP(i31_get_u)
{
    REQUIRE(SLOT(1)->i32, TRAP_NULL_I31)
    SET_RESULT(i32, SLOT(1)->i32 >> 1);
    TAIL return NEXT(2);
}

static OP(ref_as_non_null)
{
    REQUIRE(SLOT(1)->bits, TRAP_NULL_REFERENCE)
    SET_RESULT(i64, SLOT(1)->bits);
    TAIL return NEXT(2);
}

static OP(ref_test)
{
    SET_RESULT(i32, CAST_SUCCEEDS(1));
    TAIL return NEXT(1 + CAST_CELLS);
}

static OP(ref_cast)
{
    REQUIRE(CAST_SUCCEEDS(1), TRAP_CAST_FAILURE)
    SET_RESULT(i64, SLOT(1)->bits);
    TAIL return NEXT(1 + CAST_CELLS);
}

static OP(ref_func)
{
    SET_RESULT(i64, (uintptr_t)instance->callables[OPERAND(1)].target);
    TAIL return NEXT(2);
}

op_handler *const reference_ops[OPCODE_COUNT] = {
    [OP_ARRAY_LEN] = array_len, [OP_REF_EQ] = ref_eq,
    [OP_REF_I31] = ref_i31,     [OP_I31_GET_S] = i31_get_s,
    [OP_I31_GET_U] = i31_get_u, [OP_REF_AS_NON_NULL] = ref_as_non_null,
    [OP_REF_TEST] = ref_test,   [OP_REF_TEST_NULL] = ref_test,
    [OP_REF_CAST] = ref_cast,   [OP_REF_CAST_NULL] = ref_cast,
    [OP_REF_FUNC] = ref_func,
};
