/* The typing rules of the instructions on typed references, structs, arrays and i31. */
#ifndef VM_DECODE_VALIDATE_OBJECT_H
#define VM_DECODE_VALIDATE_OBJECT_H

#include "vm/decode/type_stack.h"
#include "vm/decode/validate.h"

/* For an opcode from ref.eq to i31.get_u, which has just been read. */
void check_object_instruction(struct type_stack *stack, const struct code_context *context,
                              enum opcode opcode);

#endif
