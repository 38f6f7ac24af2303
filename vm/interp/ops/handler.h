/* The vocabulary in which handlers are written. Only the ops_*.c files include it. */
#ifndef VM_INTERP_OPS_HANDLER_H
#define VM_INTERP_OPS_HANDLER_H

#include "vm/arch/cpu.h"
#include "vm/interp/ops/interpreter.h"
#include "vm/interp/ops/ops.h"
#include "vm/runtime/site.h"
#include "vm/runtime/trap.h"
#include "vm/state/heap_object.h"
#include "vm/upcalls.h"

#include CPU_HANDLER_ASSEMBLY

#if __has_attribute(musttail)
#define TAIL __attribute__((musttail))
#else
#define TAIL /* gcc makes these calls jumps by itself, given the flags in vm/build.mk */
#endif

/* For a slow path that a handler tail-calls, so that the fast path saves no register. */
#define OUT_OF_LINE __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define OP(name) void name(OP_PARAMETERS)
#define PASS_TO(handler, at) (handler)(at, frame, memory, acc, instance, budget, acc_f64, acc_f32)
#define RUN(at) PASS_TO(handler_at(at), (KEEP_IN_IP_REGISTER(ip), (at)))
/* The op after this one, which has that many operand cells. */
#define NEXT(cells) RUN(ip + HANDLER_CELLS + (cells))
/* Ends the guest with a trap at this op. */
#define TRAP(kind) op_trap(ip, frame, memory, kind, instance, budget, acc_f64, acc_f32)

/* After a call into C, so that the handler need not save them across it. */
#define FORGET_ACCUMULATORS() (acc = 0, acc_f64 = 0, acc_f32 = 0)

/* Goes on wherever the runtime says, which may have run compiled code meanwhile. */
#define CONTINUE_WITH(next_frame)                                                                  \
    instance->store->budget = budget;                                                              \
    frame = (next_frame);                                                                          \
    instance = frame->instance;                                                                    \
    TAIL return handler_at(frame->ip)(frame->ip, frame, instance->memory_base,                     \
                                      instance->store->accumulator, instance,                      \
                                      instance->store->budget, 0, 0);

op_handler op_trap;

#define OPERAND(n) (ip[HANDLER_CELLS + (n)])
#define SLOT(n) slot_at(frame, OPERAND(n))

INLINE union slot *slot_at(struct frame *frame, size_t offset)
{
    return (union slot *)((char *)frame + offset);
}

#define GLOBAL(n) instance_field(instance, OPERAND(n))
#define IMPORTED_GLOBAL(n) ((union slot *)GLOBAL(n)->ref)

INLINE union slot *instance_field(tapvm_instance *instance, size_t offset)
{
    return (union slot *)((char *)instance + offset);
}

/* The linker gathers the handlers of loads and stores, and names the section's bounds. */
#define ACCESS __attribute__((section("tapvm_accesses")))
#define BYTE_AT(address, offset_operand) memory[(uint64_t)(address) + OPERAND(offset_operand)]
#define FETCH(address, offset_operand, ...)                                                        \
    GUEST_LOAD(ip, BYTE_AT(address, offset_operand), __VA_ARGS__)
#define PUT(address, offset_operand, ...)                                                          \
    GUEST_STORE(ip, BYTE_AT(address, offset_operand), __VA_ARGS__)

INLINE void *pointer_at(const cell *at)
{
    void *pointer;
    memcpy(&pointer, at, sizeof(pointer));
    return pointer;
}

INLINE op_handler *handler_at(const cell *at)
{
    return (op_handler *)pointer_at(at);
}

#define CAST_SUCCEEDS(n)                                                                           \
    reference_matches((union slot){.bits = SLOT(n)->bits},                                         \
                      (struct value_type){OPERAND((n) + 1), pointer_at(&OPERAND((n) + 2))})

typedef uint32_t i32;
typedef uint64_t i64;
typedef float f32;
typedef double f64;

/* For each type: read one from a slot or from the code, and turn one into a slot's bits. */
#define VALUE_ACCESSORS(type, integer)                                                             \
    READER(type)                                                                                   \
    INLINE uint64_t bits_of_##type(type value)                                                     \
    {                                                                                              \
        integer bits;                                                                              \
        memcpy(&bits, &value, sizeof(bits));                                                       \
        return bits;                                                                               \
    }
VALUE_ACCESSORS(i32, uint32_t)
VALUE_ACCESSORS(i64, uint64_t)
VALUE_ACCESSORS(f32, uint32_t)
VALUE_ACCESSORS(f64, uint64_t)

#define ACC_i32 acc
#define ACC_i64 acc
#define ACC_f32 acc_f32
#define ACC_f64 acc_f64

/* An input of that type from that place, named by operand cell n; and how many cells it takes. */
#define INPUT(type, place, n) INPUT_##place(type, n)
#define INPUT_SLOT(type, n) read_##type(SLOT(n))
#define INPUT_ACC(type, n) ((type)ACC_##type)
#define INPUT_CODE(type, n) read_##type(&OPERAND(n))
#define CELLS(type, place) CELLS_##place(type)
#define CELLS_SLOT(type) 1
#define CELLS_ACC(type) 0
#define CELLS_CODE(type) (sizeof(type) == sizeof(cell) ? 1 : 2)

/* The result's slot is always operand 0. */
#define SET_RESULT(type, value)                                                                    \
    (ACC_##type = (type)(value), SLOT(0)->bits = bits_of_##type(ACC_##type))
/* Vectors have no accumulator. */
#define SET_VECTOR(value) STORE_ALIGNED(SLOT(0), value)

/* The places of two inputs for which a binary operator has handlers. */
#define EACH_PAIR_OF_PLACES(X, ...)                                                                \
    X(SLOT, SLOT, __VA_ARGS__)                                                                     \
    X(SLOT, ACC, __VA_ARGS__)                                                                      \
    X(SLOT, CODE, __VA_ARGS__)                                                                     \
    X(ACC, SLOT, __VA_ARGS__)                                                                      \
    X(ACC, CODE, __VA_ARGS__)
#define FORM(left, right, name) [IN_##left][IN_##right] = name##_##left##_##right,

/* Only its own thread raises a counter; the watcher reads it at any moment. */
INLINE void raise_counter(tapvm_instance *instance, size_t index)
{
    INCREMENT_IN_MEMORY(instance->counters[TAPVM_INTERPRETED][index]);
}

/*
 * Defines both handlers of a terminator from one body. The counting version steps over its
 * extra operand, so that counting a block costs no dispatch of its own.
 */
#define HANDLER(name, ...)                                                                         \
    static OP(name)                                                                                \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#if TAPVM_PROBES
#define TERMINATOR(name, ...)                                                                      \
    HANDLER(name, __VA_ARGS__)                                                                     \
    HANDLER(name##_counted, raise_counter(instance, OPERAND(0)); ip++; __VA_ARGS__)
#define COUNTING(name) name##_counted
#else
#define TERMINATOR HANDLER
#define COUNTING(name) NULL
#endif
#define HANDLERS_OF(name)                                                                          \
    {                                                                                              \
        name, COUNTING(name)                                                                       \
    }

#endif
