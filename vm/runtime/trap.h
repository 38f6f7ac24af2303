/* Ending a guest early: by a trap, an uncaught exception, a kill, an exit or a host's error. */
#ifndef VM_RUNTIME_TRAP_H
#define VM_RUNTIME_TRAP_H

#include <tapvm/tapvm.h>

/* The messages are the spec suite's. */
#define TRAPS(X)                                                                                   \
    X(UNREACHABLE, "unreachable executed")                                                         \
    X(MEMORY_BOUNDS, "out of bounds memory access")                                                \
    X(TABLE_BOUNDS, "out of bounds table access")                                                  \
    X(DIVIDE_BY_ZERO, "integer divide by zero")                                                    \
    X(INTEGER_OVERFLOW, "integer overflow")                                                        \
    X(INVALID_CONVERSION, "invalid conversion to integer")                                         \
    X(NULL_EXCEPTION, "null exception reference")                                                  \
    X(STACK_EXHAUSTED, "call stack exhausted")                                                     \
    X(UNALIGNED_ATOMIC, "unaligned atomic")                                                        \
    X(UNSHARED_WAIT, "expected shared memory")                                                     \
    X(NULL_REFERENCE, "null reference")                                                            \
    X(NULL_FUNCTION, "null function reference")                                                    \
    X(NULL_STRUCT, "null structure reference")                                                     \
    X(NULL_ARRAY, "null array reference")                                                          \
    X(NULL_I31, "null i31 reference")                                                              \
    X(ARRAY_BOUNDS, "out of bounds array access")                                                  \
    X(CAST_FAILURE, "cast failure")                                                                \
    X(HEAP_EXHAUSTED,                                                                              \
      "heap exhausted: the guest's live objects leave no room under its memory limit")

enum trap_kind {
    NO_TRAP,
#define TRAP_CONSTANT(id, message) TRAP_##id,
    TRAPS(TRAP_CONSTANT)
#undef TRAP_CONSTANT
};

tapvm_error *trap_error(enum trap_kind kind);

/*
 * These leave through the innermost tapvm_call, which returns the error. The top frame must say
 * where it stands. Counts, the backtrace and events are settled on the way.
 */
_Noreturn void trap_raise(tapvm_store *store, enum trap_kind kind);
/* For a call_indirect that cannot call that element. */
_Noreturn void trap_raise_at_element(tapvm_instance *instance, uint32_t table, uint64_t element);
_Noreturn void unwind(tapvm_store *store, tapvm_error *error);

#endif
