/* The typing rules of the instructions on memories, tables and segments. */
#ifndef VM_DECODE_VALIDATE_STORAGE_H
#define VM_DECODE_VALIDATE_STORAGE_H

#include "vm/decode/type_stack.h"
#include "vm/decode/validate.h"

/* Each reads the instruction's immediates, and applies its effect. */
void check_access(struct type_stack *stack, enum opcode opcode);
void check_memory_instruction(struct type_stack *stack, const struct code_context *context,
                              enum opcode opcode);
void check_table_instruction(struct type_stack *stack, enum opcode opcode);

/* Reads the table of an indirect call, and pops the index into it. */
void check_call_table(struct type_stack *stack);

void read_lane(struct type_stack *stack, unsigned lane_count);
void read_data_index(struct type_stack *stack, const struct code_context *context);
/* Returns the type of the segment's elements. */
wasm_type read_element_index(struct type_stack *stack);

#endif
