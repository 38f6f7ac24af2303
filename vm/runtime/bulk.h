/* The instructions that both tiers leave to C: those on whole memories, tables and segments. */
#ifndef VM_RUNTIME_BULK_H
#define VM_RUNTIME_BULK_H

#include "vm/module/instruction.h"
#include "vm/state/instance.h"

/* Each is false, with nothing written, when a range is out of bounds. */
bool memory_copy(tapvm_instance *instance, uint32_t to, uint32_t from, uint32_t size);
bool memory_fill(tapvm_instance *instance, uint32_t to, uint32_t value, uint32_t size);
bool memory_init_from(tapvm_instance *instance, uint32_t segment, uint32_t to, uint32_t from,
                      uint32_t size);
bool table_init(tapvm_instance *instance, uint32_t table, uint32_t segment, uint32_t to,
                uint32_t from, uint32_t count);

/*
 * Runs the instruction at that offset of that function, from its inputs in `operands` to its result
 * in the first of them. It may trap.
 */
void run_rare_instruction(tapvm_instance *instance, uint32_t function, uint32_t offset,
                          union slot *operands);
tapvm_type rare_result_type(const struct wasm_module *wasm,
                            const struct wasm_instruction *instruction);

#endif
