/*
 * The atomic instructions. Unlike other accesses they test their bounds, in every tier: they must
 * test their alignment anyway, and one of them may be a loop of machine instructions.
 * https://webassembly.github.io/threads/core/exec/instructions.html#atomic-memory-instructions
 */
#ifndef VM_RUNTIME_ATOMICS_H
#define VM_RUNTIME_ATOMICS_H

#include <sys/param.h>

#include "vm/module/instruction.h"
#include "vm/state/instance.h"

/* In the order of their opcodes. Each has seven, one for each width. */
enum atomic_operation {
    ATOMIC_LOAD,
    ATOMIC_STORE,
    ATOMIC_ADD,
    ATOMIC_SUB,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCHANGE,
    ATOMIC_COMPARE_EXCHANGE,
};

/* Not for a wait, a notify or a fence. */
static inline enum atomic_operation atomic_operation_of(enum opcode opcode)
{
    return (opcode - OP_I32_ATOMIC_LOAD) / (OP_I32_ATOMIC_STORE - OP_I32_ATOMIC_LOAD);
}

/* An instruction without its operands. Threaded code holds it as it is. */
struct atomic_access {
    uint64_t offset; /* clamped, so that no sum overflows */
    uint32_t memory;
    uint32_t opcode;
} __attribute__((aligned(4), packed, may_alias));

static inline struct atomic_access atomic_access_of(const struct wasm_instruction *instruction)
{
    return (struct atomic_access){.offset = memory64_clamp(instruction->memory.offset),
                                  .memory = instruction->memory.index,
                                  .opcode = instruction->opcode};
}

/*
 * Runs any atomic instruction on its operands, zero-extended, and returns its result likewise. It
 * may trap. A wait parks the store, and also ends when that is interrupted, so a safepoint must
 * follow it.
 */
uint64_t atomic_run(tapvm_instance *instance, const struct atomic_access *access, uint64_t index,
                    uint64_t first, uint64_t second);

#endif
