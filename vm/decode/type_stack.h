/*
 * The validator's two stacks: the types of the operands, and the blocks that are open.
 * https://webassembly.github.io/spec/core/appendix/algorithm.html
 */
#ifndef VM_DECODE_TYPE_STACK_H
#define VM_DECODE_TYPE_STACK_H

#include "probes/base/array.h"
#include "vm/module/reader.h"

/* What unreachable code finds when it pops an empty stack. It matches every type. */
#define TYPE_UNKNOWN ((tapvm_type)(TAPVM_EXTERNREF + 1))

struct control {
    const tapvm_signature *type;
    uint32_t floor;  /* the height below its operands */
    uint16_t opcode; /* OP_BLOCK, OP_LOOP, OP_IF or OP_ELSE */
    bool is_unreachable;
};

struct type_stack {
    struct reader reader;
    const uint8_t *instruction; /* the one being checked, which errors name */
    tapvm_type *types;          /* room for WASM_MAX_HEIGHT */
    uint32_t height, max_height;
    uint32_t floor; /* a copy of the innermost block's */
    ARRAY(struct control) controls;
};

/* Fails as invalid, at the current instruction and with its name. */
void stack_fail(struct type_stack *stack, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

void stack_push_higher(struct type_stack *stack, tapvm_type type);

static inline void stack_push(struct type_stack *stack, tapvm_type type)
{
    if (__builtin_expect(stack->height < stack->max_height, true))
        stack->types[stack->height++] = type;
    else
        stack_push_higher(stack, type);
}

/* Returns the type that was there. TYPE_UNKNOWN accepts any. */
tapvm_type stack_pop_checked(struct type_stack *stack, tapvm_type expected);

static inline void stack_pop(struct type_stack *stack, tapvm_type expected)
{
    if (__builtin_expect(
            stack->height > stack->floor && stack->types[stack->height - 1] == expected, true))
        stack->height--;
    else
        stack_pop_checked(stack, expected);
}

/* In all three the deepest type is first. */
void stack_push_all(struct type_stack *stack, const tapvm_type *types, uint32_t count);
void stack_pop_all(struct type_stack *stack, const tapvm_type *types, uint32_t count);
void stack_expect_all(struct type_stack *stack, const tapvm_type *types, uint32_t count);

static inline struct control *stack_control(const struct type_stack *stack, uint32_t depth)
{
    return &stack->controls.items[stack->controls.count - 1 - depth];
}

/* Starts a function, whose body is the outermost block. */
void stack_begin(struct type_stack *stack, const tapvm_signature *type);
/* The block takes its parameters from the stack, and finds them on its own. */
void stack_open(struct type_stack *stack, enum opcode opcode, const tapvm_signature *type);
void stack_else(struct type_stack *stack);
void stack_end(struct type_stack *stack);
void stack_make_unreachable(struct type_stack *stack);

#endif
