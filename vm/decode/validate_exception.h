/* The typing rules of the instructions that throw and catch, in both forms. */
#ifndef VM_DECODE_VALIDATE_EXCEPTION_H
#define VM_DECODE_VALIDATE_EXCEPTION_H

#include "vm/decode/type_stack.h"

/* Just past its opcode. */
void check_exception_instruction(struct type_stack *stack, enum opcode opcode);

#endif
