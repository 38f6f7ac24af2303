/* A short cut through the commonest instructions, for the validator. */
#ifndef VM_DECODE_VALIDATE_FAST_H
#define VM_DECODE_VALIDATE_FAST_H

#include "vm/decode/type_stack.h"

/*
 * Passes over instructions for as long as they are plain and valid. It never fails: it stops before
 * anything else, and leaves that to the full rules. The first `plain_locals` are never unset.
 */
void skip_plain_code(struct type_stack *stack, const struct wasm_module *module,
                     uint32_t plain_locals);

#endif
