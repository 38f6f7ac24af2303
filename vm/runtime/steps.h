/* Questions that both translators ask about a function's steps. */
#ifndef VM_RUNTIME_STEPS_H
#define VM_RUNTIME_STEPS_H

#include "vm/module/outline.h"

/* Blocks, branches and `unreachable`; not calls. */
static inline bool opcode_is_control(enum opcode opcode)
{
    return opcode <= OP_RETURN && opcode != OP_NOP;
}

static inline const tapvm_signature *wasm_call_signature(const struct wasm_module *module,
                                                         const struct wasm_instruction *call)
{
    return call->opcode == OP_CALL ? wasm_function_signature(module, call->index)
                                   : &module->types[call->index];
}

/* The `else` or `end` that closes the unreachable code which starts at this step. */
static inline const struct wasm_step *wasm_skip_unreachable(const struct wasm_step *step)
{
    for (size_t depth = 0;; step++) {
        enum opcode opcode = step->instruction.opcode;
        if (opcode == OP_BLOCK || opcode == OP_LOOP || opcode == OP_IF)
            depth++;
        else if (!depth && (opcode == OP_ELSE || opcode == OP_END))
            return step;
        else if (opcode == OP_END)
            depth--;
    }
}

/* Whether a loop that something branches to lies within the block that opens at this step. */
static inline bool wasm_loop_holds_loop(const struct wasm_step *loop)
{
    for (const struct wasm_step *step = loop + 1; step < loop + loop->span; step++)
        if (step->instruction.opcode == OP_LOOP && step->ends_block)
            return true;
    return false;
}

#endif
