/*
 * The handlers that touch linear memory. A load or store checks no bound: past the end it faults on
 * a guard page. It is written in assembly to hold `ip` in the first argument's register at that
 * moment, which is where the signal handler looks for it.
 */
#include "vm/interp/ops/handler.h"
#include "vm/runtime/bulk.h"

extern const char accesses_start[] __asm__("__start_tapvm_accesses");
extern const char accesses_end[] __asm__("__stop_tapvm_accesses");

bool is_interpreter_access(uintptr_t address)
{
    return address >= (uintptr_t)accesses_start && address < (uintptr_t)accesses_end;
}

#define FINISH_LOAD(address, cells, type, instruction, class)                                      \
    FETCH(address, 1 + (cells), ACC_##type, instruction, class);                                   \
    SLOT(0)->bits = LOADED_BITS_##type;                                                            \
    TAIL return NEXT(2 + (cells));

/* A 32-bit load has already cleared the register's upper half. */
#define LOADED_BITS_i32 acc
#define LOADED_BITS_i64 acc
#define LOADED_BITS_f32 bits_of_f32(acc_f32)
#define LOADED_BITS_f64 bits_of_f64(acc_f64)

#define LOAD_HANDLER(place, id, ...)                                                               \
    ACCESS static OP(id##_##place##_SLOT)                                                          \
    {                                                                                              \
        FINISH_LOAD(INPUT(i32, place, 1), CELLS(i32, place), __VA_ARGS__)                          \
    }

#define SUM_LOAD_HANDLER(left, right, id, ...)                                                     \
    ACCESS static OP(id##_##left##_##right)                                                        \
    {                                                                                              \
        i32 address = INPUT(i32, left, 1) + INPUT(i32, right, 1 + CELLS(i32, left));               \
        FINISH_LOAD(address, CELLS(i32, left) + CELLS(i32, right), __VA_ARGS__)                    \
    }

#define STORE_HANDLER(left, right, id, type, instruction, class)                                   \
    ACCESS static OP(id##_##left##_##right)                                                        \
    {                                                                                              \
        enum {                                                                                     \
            CELL_COUNT = CELLS(i32, left) + CELLS(type, right)                                     \
        };                                                                                         \
        PUT(INPUT(i32, left, 0), CELL_COUNT, INPUT(type, right, CELLS(i32, left)), instruction,    \
            class);                                                                                \
        TAIL return NEXT(CELL_COUNT + 1);                                                          \
    }

/* Statics live at constant addresses, so a store may have one on the left too. */
#define EACH_STORE_FORM(X, ...)                                                                    \
    EACH_PAIR_OF_PLACES(X, __VA_ARGS__)                                                            \
    X(CODE, SLOT, __VA_ARGS__)                                                                     \
    X(CODE, ACC, __VA_ARGS__)                                                                      \
    X(CODE, CODE, __VA_ARGS__)

#define LOAD(id, ...)                                                                              \
    LOAD_HANDLER(SLOT, id, __VA_ARGS__)                                                            \
    LOAD_HANDLER(ACC, id, __VA_ARGS__)                                                             \
    LOAD_HANDLER(CODE, id, __VA_ARGS__)                                                            \
    EACH_PAIR_OF_PLACES(SUM_LOAD_HANDLER, id##_SUM, __VA_ARGS__)                                   \
    static op_forms id##_forms = {FORM(SLOT, SLOT, id) FORM(ACC, SLOT, id) FORM(CODE, SLOT, id)};  \
    static op_forms id##_sum_forms = {EACH_PAIR_OF_PLACES(FORM, id##_SUM)};
#define STORE(id, ...)                                                                             \
    EACH_STORE_FORM(STORE_HANDLER, id, __VA_ARGS__)                                                \
    static op_forms id##_forms = {EACH_STORE_FORM(FORM, id)};
#include CPU_ACCESS_ROWS
#undef LOAD
#undef STORE

op_forms *const access_ops[OPCODE_COUNT] = {
#define LOAD(id, ...) [OP_##id] = &id##_forms,
#define STORE LOAD
#include CPU_ACCESS_ROWS
#undef LOAD
#undef STORE
};

op_forms *const sum_load_ops[OPCODE_COUNT] = {
#define LOAD(id, ...) [OP_##id] = &id##_sum_forms,
#define STORE(...)
#include CPU_ACCESS_ROWS
};

/*
 * Any other access is the same op between these: they aim the `memory` register so that the op's
 * own sum, of the low halves of the index and the offset, ends at the right address.
 */
#define AIM_HANDLER(name, cells, index)                                                            \
    OP(name)                                                                                       \
    {                                                                                              \
        uint64_t distance = INPUT(i64, CODE, 1) + memory64_clamp(index) - (uint32_t)(index);       \
        memory = (uint8_t *)((uintptr_t)instance->memories[OPERAND(0)]->base + distance);          \
        TAIL return NEXT(cells);                                                                   \
    }
AIM_HANDLER(op_aim, 3, 0)
AIM_HANDLER(op_aim_64, 4, SLOT(3)->bits)

OP(op_aim_at_first)
{
    memory = instance->memory_base;
    TAIL return NEXT(0);
}

/* A long copy spends budget like the loop that it stands for, so that polls stay frequent. */
INLINE uint32_t spend_on_bytes(uint32_t budget, uint64_t size)
{
    uint64_t cost = size / 256;
    return cost < budget ? budget - (uint32_t)cost : 1;
}

#define BULK_HANDLER(name, type, call)                                                             \
    OP(name)                                                                                       \
    {                                                                                              \
        type to = INPUT(type, SLOT, 0), source = INPUT(type, SLOT, 1),                             \
             size = INPUT(type, SLOT, 2);                                                          \
        frame->ip = ip + 1; /* for a sample that falls in libc */                                  \
        if (UNLIKELY(!(call)))                                                                     \
            TAIL return op_trap(ip, frame, memory, TRAP_MEMORY_BOUNDS, instance, budget, 0, 0);    \
        budget = spend_on_bytes(budget, size);                                                     \
        FORGET_ACCUMULATORS();                                                                     \
        TAIL return NEXT(3);                                                                       \
    }
#define COPY memory_copy(instance->memory, instance->memory, to, source, size)
#define FILL memory_fill(instance->memory, to, (uint8_t)source, size)
BULK_HANDLER(op_memory_copy, i32, COPY)
BULK_HANDLER(op_memory_fill, i32, FILL)
BULK_HANDLER(op_memory64_copy, i64, COPY)
BULK_HANDLER(op_memory64_fill, i64, FILL)
