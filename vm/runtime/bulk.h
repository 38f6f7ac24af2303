/* The instructions that both tiers leave to C: those on whole memories, tables and segments. */
#ifndef VM_RUNTIME_BULK_H
#define VM_RUNTIME_BULK_H

#include "vm/module/instruction.h"
#include "vm/state/instance.h"

/* Each is false, with nothing written, when a range is out of bounds. */
bool memory_copy(struct memory *target, const struct memory *source, uint64_t to, uint64_t from,
                 uint64_t size);
bool memory_fill(struct memory *memory, uint64_t to, uint8_t value, uint64_t size);
bool memory_init_from(tapvm_instance *instance, uint32_t memory, uint32_t segment, uint64_t to,
                      uint64_t from, uint64_t size);
bool table_init(tapvm_instance *instance, uint32_t table, uint32_t segment, uint64_t to,
                uint64_t from, uint64_t count);

/* False, with nothing changed, past a limit or without memory. */
bool table_grow(tapvm_store *store, struct table *table, void *value, uint64_t count);

/* Whether a memory.copy or a memory.fill touches only memory 0, and so has a quicker way. */
static inline bool bulk_is_in_first_memory(const struct wasm_instruction *instruction)
{
    return !instruction->index && !instruction->second_index;
}

/*
 * Runs the instruction at that offset of that function, from its inputs in `operands` to its result
 * in the first of them. It may trap.
 */
void run_rare_instruction(tapvm_instance *instance, uint32_t function, uint32_t offset,
                          union slot *operands);
tapvm_type rare_result_type(const struct wasm_module *wasm,
                            const struct wasm_instruction *instruction);

#endif
