/* A short cut through the commonest instructions, for the validator. */
#ifndef VM_DECODE_VALIDATE_FAST_H
#define VM_DECODE_VALIDATE_FAST_H

#include "vm/decode/type_stack.h"

/*
 * Passes over instructions for as long as they are plain and valid. It never fails: it stops before
 * anything else, and leaves that to the full rules.
 */
void skip_plain_code(struct type_stack *stack, const struct wasm_module *module,
                     const uint8_t *local_types, uint32_t local_count);

#endif
