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

/* A long copy spends budget like the loop that it stands for, so that polls stay frequent. */
INLINE uint32_t spend_on_bytes(uint32_t budget, uint32_t size)
{
    uint32_t cost = size / 256;
    return cost < budget ? budget - cost : 1;
}

#define BULK_HANDLER(name, function)                                                               \
    OP(name)                                                                                       \
    {                                                                                              \
        frame->ip = ip + 1; /* for a sample that falls in libc */                                  \
        if (UNLIKELY(!function(instance, SLOT(0)->i32, SLOT(1)->i32, SLOT(2)->i32)))               \
            TAIL return op_trap(ip, frame, memory, TRAP_MEMORY_BOUNDS, instance, budget, 0, 0);    \
        budget = spend_on_bytes(budget, SLOT(2)->i32);                                             \
        FORGET_ACCUMULATORS();                                                                     \
        TAIL return NEXT(3);                                                                       \
    }
BULK_HANDLER(op_memory_copy, memory_copy)
BULK_HANDLER(op_memory_fill, memory_fill)
