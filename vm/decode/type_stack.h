/*
 * The validator's two stacks: the types of the operands, and the blocks that are open.
 * https://webassembly.github.io/spec/core/appendix/algorithm.html
 */
#ifndef VM_DECODE_TYPE_STACK_H
#define VM_DECODE_TYPE_STACK_H

#include "probes/base/array.h"
#include "vm/module/reader.h"

/* What unreachable code finds when it pops an empty stack. It matches every type. */
#define TYPE_UNKNOWN WASM_ERASED_MASK
/* The same, once it is known not to be null. It matches every type of reference. */
#define TYPE_UNKNOWN_REFERENCE (TYPE_UNKNOWN | WASM_NON_NULL)
/* In `local_types`, for a local that cannot be null and has no value yet. */
#define LOCAL_IS_UNSET (1U << 31)

struct control {
    struct wasm_signature type;
    uint32_t first_set; /* in `set_locals` */
    uint32_t floor;     /* the height below its operands */
    uint16_t opcode;    /* that opened it, or its present arm */
    bool is_unreachable;
};

static inline bool control_is_catch(const struct control *control)
{
    return control->opcode == OP_CATCH || control->opcode == OP_CATCH_ALL;
}

struct type_stack {
    struct reader reader;
    const struct wasm_module *module;
    const uint8_t *instruction; /* the one being checked, which errors name */
    wasm_type *types;           /* room for WASM_MAX_HEIGHT */
    uint32_t height, max_height;
    uint32_t floor; /* a copy of the innermost block's */
    ARRAY(struct control) controls;
    wasm_type *local_types;
    ARRAY(uint32_t) set_locals; /* each is unset again at the end of the block that set it */
    int64_t comparisons_left;   /* see stack_charge */
    uint32_t memory;            /* see struct wasm_function */
    bool names_memory;
};

/* Fails as invalid, at the current instruction and with its name. */
void stack_fail(struct type_stack *stack, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/*
 * A byte or two of code can name a thousand types. Equal lists are compared in bulk, and the rest
 * one by one, out of an allowance that grows with the module's size.
 */
bool stack_charge(struct type_stack *stack, uint32_t comparisons);

/* Whether each of the first list is a subtype of its partner. */
bool stack_types_match(struct type_stack *stack, const wasm_type *subs, const wasm_type *supers,
                       uint32_t count);

void stack_push_higher(struct type_stack *stack, wasm_type type);

static inline void stack_push(struct type_stack *stack, wasm_type type)
{
    if (__builtin_expect(stack->height < stack->max_height, true))
        stack->types[stack->height++] = type;
    else
        stack_push_higher(stack, type);
}

/* Both return the type that was there, which may be a subtype. TYPE_UNKNOWN accepts any. */
wasm_type stack_pop_checked(struct type_stack *stack, wasm_type expected);
wasm_type stack_pop_reference(struct type_stack *stack);

static inline void stack_pop(struct type_stack *stack, wasm_type expected)
{
    if (__builtin_expect(
            stack->height > stack->floor && stack->types[stack->height - 1] == expected, true))
        stack->height--;
    else
        stack_pop_checked(stack, expected);
}

/* In all three the deepest type is first. */
void stack_push_all(struct type_stack *stack, const wasm_type *types, uint32_t count);
void stack_pop_all(struct type_stack *stack, const wasm_type *types, uint32_t count);
void stack_expect_all(struct type_stack *stack, const wasm_type *types, uint32_t count);

static inline struct control *stack_control(const struct type_stack *stack, uint32_t depth)
{
    return &stack->controls.items[stack->controls.count - 1 - depth];
}

struct type_list {
    const wasm_type *types;
    uint32_t count;
};

/* The types that a branch to it carries. */
static inline struct type_list stack_label(const struct type_stack *stack, uint32_t depth)
{
    const struct control *control = stack_control(stack, depth);
    if (control->opcode == OP_LOOP)
        return (struct type_list){control->type.parameters, control->type.parameter_count};
    return (struct type_list){control->type.results, control->type.result_count};
}

/* Starts a function, whose body is the outermost block. */
void stack_begin(struct type_stack *stack, const struct wasm_signature *type);
/* The block takes its parameters from the stack, and finds them on its own. */
void stack_open(struct type_stack *stack, enum opcode opcode, const struct wasm_signature *type);
void stack_else(struct type_stack *stack);
/* Begins a legacy catch, below whose operands the tiers may keep its exception. */
void stack_catch(struct type_stack *stack, enum opcode opcode);
void stack_end(struct type_stack *stack);
void stack_make_unreachable(struct type_stack *stack);
void stack_note_set(struct type_stack *stack, uint32_t local);

#endif
