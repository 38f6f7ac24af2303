/*
 * Locals, globals, constants, arithmetic, loads and stores are most of any module. Here they are
 * checked with the cursor and the stack's height in registers, and without a bounds check for each
 * byte, which takes about half the time of the full rules on esbuild.
 */
#include "vm/decode/validate_fast.h"

#include <string.h>
#include <sys/param.h>

/* An opcode, an alignment, and the eight bytes that number_size reads. */
#define LOOKAHEAD_BYTES 10
#define MORE_BITS UINT64_C(0x8080808080808080)
/* A number this short cannot overflow, so it needs no check. */
#define SAFE_BYTES_OF_32_BITS 4
#define SAFE_BYTES_OF_64_BITS 8

/* The size of the LEB128 number at `at`; 9 for any that is longer than 8. */
static inline unsigned number_size(const uint8_t *at)
{
    uint64_t bytes;
    memcpy(&bytes, at, sizeof(bytes));
    uint64_t last_bytes = ~bytes & MORE_BITS;
    return last_bytes ? (unsigned)__builtin_ctzll(last_bytes) / 8 + 1 : sizeof(bytes) + 1;
}

/* The operands of the innermost block. Each change is false, and none, if it does not fit. */
struct window {
    wasm_type *floor, *top, *ceiling;
};

static inline bool push(struct window *window, wasm_type type)
{
    if (window->top == window->ceiling)
        return false;
    *window->top++ = type;
    return true;
}

static inline bool top_is(const struct window *window, wasm_type type)
{
    return window->top > window->floor && window->top[-1] == type;
}

static inline bool pop(struct window *window, wasm_type type)
{
    if (!top_is(window, type))
        return false;
    window->top--;
    return true;
}

/* For an effect of one or two inputs. The two cases share their code, to spare a branch. */
static inline bool apply(struct window *window, const struct opcode_effect *effect)
{
    unsigned count = effect->input_count;
    if (window->top - window->floor < count)
        return false;
    wasm_type *first = window->top - count;
    if (first[0] != effect->inputs[0] || first[count - 1] != effect->inputs[count - 1])
        return false;
    first[0] = effect->result;
    window->top = first + effect->result_count;
    return true;
}

struct scope {
    const struct wasm_module *module;
    const wasm_type *local_types;
    uint32_t short_locals, short_globals; /* how many have an index of one byte */
    bool has_plain_memory;                /* only one, of 32 bits */
};

/* Returns the instruction's size, or 0 to leave it alone. */
static inline unsigned skip_instruction(const struct scope *scope, struct window *window,
                                        const uint8_t *at)
{
    enum opcode opcode = opcode_find(0, at[0]);
    uint8_t index = at[1];
    unsigned size;
    switch (opcode) {
    case OP_LOCAL_GET:
        return index < scope->short_locals && push(window, scope->local_types[index]) ? 2 : 0;
    case OP_LOCAL_SET:
        return index < scope->short_locals && pop(window, scope->local_types[index]) ? 2 : 0;
    case OP_LOCAL_TEE:
        return index < scope->short_locals && top_is(window, scope->local_types[index]) ? 2 : 0;
    case OP_GLOBAL_GET:
        return index < scope->short_globals && push(window, scope->module->globals[index].exact)
                   ? 2
                   : 0;
    case OP_GLOBAL_SET:
        return index < scope->short_globals && scope->module->globals[index].is_mutable &&
                       pop(window, scope->module->globals[index].exact)
                   ? 2
                   : 0;
    case OP_I32_CONST:
        size = number_size(at + 1);
        return size <= SAFE_BYTES_OF_32_BITS && push(window, TAPVM_I32) ? 1 + size : 0;
    case OP_I64_CONST:
        size = number_size(at + 1);
        return size <= SAFE_BYTES_OF_64_BITS && push(window, TAPVM_I64) ? 1 + size : 0;
    case OP_I32_LOAD ... OP_I64_STORE32: {
        const struct opcode_effect *effect = &opcode_effects[opcode];
        size = number_size(at + 2);
        bool is_plain = scope->has_plain_memory && size <= SAFE_BYTES_OF_32_BITS &&
                        at[1] <= __builtin_ctz(effect->access_bytes);
        return is_plain && apply(window, effect) ? 2 + size : 0;
    }
    case OP_I32_EQZ ... OP_I64_EXTEND32_S:
        return apply(window, &opcode_effects[opcode]) ? 1 : 0;
    default:
        return 0;
    }
}

void skip_plain_code(struct type_stack *stack, const struct wasm_module *module,
                     uint32_t plain_locals)
{
    const struct scope scope = {module, stack->local_types, MIN(plain_locals, LEB_MORE),
                                MIN(module->global_count, LEB_MORE),
                                module->memory_count == 1 && !module->memories[0].is_64_bit};
    struct window window = {stack->types + stack->floor, stack->types + stack->height,
                            stack->types + stack->max_height};
    const uint8_t *at = stack->reader.at, *end = stack->reader.end;
    for (unsigned size = 1; size && end - at > LOOKAHEAD_BYTES; at += size)
        size = skip_instruction(&scope, &window, at);
    stack->reader.at = at;
    stack->height = (uint32_t)(window.top - stack->types);
}
