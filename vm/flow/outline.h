/*
 * A function's instructions with their stack effects, cut into counted blocks. Both tiers and the
 * framework take their blocks from here, so they agree on what each counter means.
 *
 * A block ends with a branch, `if`, `else`, `return`, `unreachable` or a call, with the function's
 * `end`, with a `loop` that a branch targets, and with an `end` that control can jump past: that
 * of an `if`, or of a `block` that a branch targets. Unreachable code has blocks like any other.
 */
#ifndef VM_FLOW_OUTLINE_H
#define VM_FLOW_OUTLINE_H

#include "vm/module/instruction.h"

struct wasm_step {
    struct wasm_instruction instruction;
    uint32_t counter; /* of its block, among the module's counters */
    uint32_t span;    /* of a `block`, `loop` or `if`: how many steps later its `end` is */
    /*
     * What tools see it take and leave. A branch takes the values that it carries, then its
     * condition or index; so does `return`. `if` takes its condition. Other control has none.
     */
    uint16_t input_count, result_count;
    bool ends_block;
};

/* `*steps` is from malloc. */
tapvm_error *wasm_outline(const struct wasm_module *module, uint32_t function,
                          struct wasm_step **steps, size_t *step_count);

/* The step as tools see it. */
tapvm_instruction wasm_step_describe(const struct wasm_module *module,
                                     const struct wasm_step *step);

#endif
