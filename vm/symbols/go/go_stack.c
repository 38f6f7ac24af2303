#include "vm/symbols/go/go_stack.h"

#include <stdlib.h>
#include <sys/param.h>

#include "vm/module/instruction.h"
#include "vm/module/section.h"

/* What runtime.newproc1 leaves free at the top of a stack. */
#define TOP_SLACK_BYTES 32
/* However few frames are wanted, this many are followed in search of goexit. */
#define CHECKED_FRAMES 1024
/* Compiled code may not yet have stored SP for the innermost calls that it has inlined. */
#define MOST_LAGGING_FRAMES 4
#define MOST_PLACES_OF_GLUE 2 /* the code around an import or an export */
#define MOST_JUMPER_BYTES 2048

enum chain {
    CHAIN_WHOLE,
    CHAIN_CUT,
    CHAIN_BROKEN
};

static uint64_t word_at(const struct go_stack *stack, uint64_t address)
{
    return stack->read(stack->memory, address);
}

static enum go_role role_of(const struct go_runtime *runtime, uint32_t function)
{
    const struct go_function *found = go_function(runtime->program, function);
    return found ? found->role : GO_NORMAL;
}

/* Starts with the frame that lies at `sp` and goes on at `pc`. */
static enum chain unwind(const struct go_runtime *runtime, const struct go_stack *stack,
                         uint64_t pc, uint64_t sp, size_t most, struct go_pcs *pcs)
{
    for (pcs->count = 0;;) {
        uint32_t function = go_function_at(runtime->program, pc);
        if (function == GO_NO_FUNCTION || sp >= stack->top)
            return CHAIN_BROKEN;
        if (pcs->count == most || !ARRAY_PUSH(pcs, go_call_pc(pc)))
            return CHAIN_CUT;
        if (role_of(runtime, function) == GO_GOEXIT)
            return sp + TOP_SLACK_BYTES == stack->top ? CHAIN_WHOLE : CHAIN_BROKEN;
        sp += go_frame_bytes_at(runtime->program, pc) + (uint64_t)GO_WORD_BYTES;
        if (sp > stack->known_end && sp < stack->top)
            return CHAIN_CUT;
        pc = word_at(stack, sp - GO_WORD_BYTES);
    }
}

enum go_stack_end go_stack_of_suspended(const struct go_runtime *runtime,
                                        const struct go_stack *stack, size_t most,
                                        struct go_pcs *pcs)
{
    enum chain chain = unwind(runtime, stack, stack->saved_pc, stack->sp, most, pcs);
    if (chain == CHAIN_BROKEN)
        pcs->count = MIN(pcs->count, 1);
    return chain == CHAIN_WHOLE ? GO_STACK_WHOLE : GO_STACK_TRUNCATED;
}

/* A wrapper stays if it is innermost, or stands for a function that was inlined into it. */
static bool is_hidden(const struct go_runtime *runtime, struct go_stack_frame frame,
                      const struct go_stack_frames *callees)
{
    if (callees->count == 0 ||
        !go_hides_frame(role_of(runtime, frame.function),
                        role_of(runtime, callees->items[callees->count - 1].function)))
        return false;
    struct go_frame inlined[8];
    uint64_t pc = go_pc_at(runtime->program, frame.function, frame.offset);
    for (size_t i = go_frames_at(runtime->program, pc, inlined, COUNT_OF(inlined)); i-- > 0;)
        if (inlined[i].role != GO_WRAPPER)
            return false;
    return true;
}

static bool add_frame(const struct go_runtime *runtime, struct go_stack_frame frame,
                      struct go_stack_frames *frames)
{
    return is_hidden(runtime, frame, frames) || ARRAY_PUSH(frames, frame);
}

bool go_stack_add_pcs(const struct go_runtime *runtime, const uint64_t *pcs, size_t count,
                      struct go_stack_frames *frames)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t function = go_function_at(runtime->program, pcs[i]);
        uint32_t offset = go_offset_of(runtime->program, pcs[i]);
        if (!offset)
            offset = runtime->module->functions[function].code_offset;
        if (!add_frame(runtime, (struct go_stack_frame){function, offset, GO_SUSPENDED}, frames))
            return false;
    }
    return true;
}

/* The search for the callers of a thread's wasm frames. */
struct join {
    const struct go_runtime *runtime;
    const struct go_stack *stack;
    const struct go_stack_frame *wasm;
    size_t end; /* of the frames that ran since the goroutine was resumed */
    size_t most;

    struct go_pcs callers;
    enum chain chain;
};

static bool is_go(const struct join *join, size_t index)
{
    return go_function(join->runtime->program, join->wasm[index].function) != NULL;
}

/* Offsets may come from a tracer's target, so this must not trust them to be an instruction's. */
static bool decode(const struct wasm_module *module, uint32_t function, uint32_t offset,
                   struct wasm_instruction *instruction)
{
    const struct wasm_function *body = &module->functions[function];
    if (offset < body->code_offset || offset >= body->end_offset)
        return false;
    struct reader reader = reader_of(
        module, (struct wasm_bytes){module->bytes.data + offset, body->end_offset - offset});
    read_instruction(&reader, module, instruction);
    bool is_read = !reader.error;
    tapvm_error_free(reader.error);
    return is_read;
}

static bool decode_call(const struct wasm_module *module, uint32_t function, uint32_t offset,
                        struct wasm_instruction *call)
{
    return decode(module, function, offset, call) &&
           (call->opcode == OP_CALL_INDIRECT ||
            (call->opcode == OP_CALL && call->index < module->function_count));
}

/* A jump to another function is a call, then perhaps a reload of SP, and a return. */
static bool is_tail_call(const struct wasm_module *module, uint32_t function,
                         struct wasm_instruction at)
{
    for (int i = 0; i < 3 && decode(module, function, at.next_offset, &at); i++)
        if (at.opcode != OP_GLOBAL_GET && at.opcode != OP_LOCAL_SET)
            return at.opcode == OP_RETURN;
    return false;
}

/* Imports and a few helpers, such as the write barrier, are called with no return address. */
static bool is_plain_wasm_call(const struct wasm_module *module,
                               const struct wasm_instruction *call)
{
    if (call->opcode != OP_CALL)
        return false;
    const tapvm_signature *type = wasm_function_signature(module, call->index);
    return call->index < module->imported[WASM_FUNCTION] || type->parameter_count != 1 ||
           type->parameters[0] != TAPVM_I32 || type->result_count != 1;
}

static bool returns_into(const struct go_program *program, uint64_t address,
                         struct go_stack_frame frame)
{
    return go_function_at(program, address) == frame.function &&
           (go_offset_of(program, go_call_pc(address)) == frame.offset ||
            go_function(program, frame.function)->place_count <= MOST_PLACES_OF_GLUE);
}

/* Moves *slot from the callee's return address to the caller's. False if memory disagrees. */
static bool step_to_caller(const struct join *join, struct go_stack_frame caller, uint64_t *slot)
{
    const struct go_runtime *runtime = join->runtime;
    struct wasm_instruction call;
    if (!decode_call(runtime->module, caller.function, caller.offset, &call))
        return false;
    if (is_plain_wasm_call(runtime->module, &call)) {
        *slot += go_function(runtime->program, caller.function)->frame_bytes;
        return true;
    }
    if (is_tail_call(runtime->module, caller.function, call))
        return true;
    uint64_t address = word_at(join->stack, *slot);
    *slot += GO_WORD_BYTES + (uint64_t)go_frame_bytes_at(runtime->program, address);
    return returns_into(runtime->program, address, caller);
}

/* Only wrappers and assembly jump to other functions, and all of those that do are short. */
static bool may_jump_to(const struct go_runtime *runtime, uint32_t function, uint32_t callee)
{
    const struct go_function *found = go_function(runtime->program, function);
    if (!found || (found->role != GO_WRAPPER && !(found->flags & GO_IS_ASSEMBLY)))
        return false;
    const struct wasm_module *module = runtime->module;
    uint32_t start = module->functions[function].code_offset;
    struct wasm_instruction at = {.next_offset = start};
    while (at.next_offset - start < MOST_JUMPER_BYTES &&
           decode(module, function, at.next_offset, &at))
        if ((at.opcode == OP_CALL_INDIRECT || (at.opcode == OP_CALL && at.index == callee)) &&
            is_tail_call(module, function, at))
            return true;
    return false;
}

/* Old return addresses lie all over a stack. Most are of calls to some other function. */
static bool could_have_called(const struct go_runtime *runtime, uint64_t address, uint32_t callee)
{
    uint32_t caller = go_function_at(runtime->program, address);
    if (caller == GO_NO_FUNCTION)
        return false;
    if (role_of(runtime, caller) == GO_GOEXIT ||
        go_function(runtime->program, caller)->place_count <= MOST_PLACES_OF_GLUE)
        return true;
    struct wasm_instruction call;
    if (!go_place(address) ||
        !decode_call(runtime->module, caller, go_offset_of(runtime->program, address - 1), &call))
        return false;
    return call.opcode == OP_CALL_INDIRECT || call.index == callee ||
           may_jump_to(runtime, call.index, callee);
}

/* Supposes that the return address of wasm frame `first` is at `slot`. */
static bool try_slot(struct join *join, size_t first, uint64_t slot)
{
    uint32_t outermost = join->wasm[first].function;
    for (size_t i = first + 1; i < join->end; i++) {
        if (!is_go(join, i))
            continue;
        if (!step_to_caller(join, join->wasm[i], &slot))
            return false;
        outermost = join->wasm[i].function;
    }
    join->callers.count = 0;
    join->chain = CHAIN_WHOLE;
    if (role_of(join->runtime, outermost) == GO_GOEXIT)
        return slot + TOP_SLACK_BYTES == join->stack->top;
    uint64_t address = word_at(join->stack, slot);
    if (!could_have_called(join->runtime, address, outermost))
        return false;
    join->chain = unwind(join->runtime, join->stack, address, slot + GO_WORD_BYTES, join->most,
                         &join->callers);
    return join->chain != CHAIN_BROKEN;
}

/* SP is a frame's size below its return address, except in the prologue, a call or the epilogue. */
static bool try_frame(struct join *join, size_t index)
{
    const struct go_program *program = join->runtime->program;
    struct go_stack_frame frame = join->wasm[index];
    uint64_t sp = join->stack->sp, pc = go_pc_at(program, frame.function, frame.offset);
    uint64_t in_body = sp + go_function(program, frame.function)->frame_bytes;
    uint64_t in_call = in_body + GO_WORD_BYTES;
    bool has_own_place = pc && !go_is_dispatch(program, frame.function, frame.offset);
    if (has_own_place && go_place(pc) == 0 && try_slot(join, index, sp))
        return true;
    if (has_own_place && word_at(join->stack, sp) == pc + 1 && try_slot(join, index, in_call))
        return true;
    return try_slot(join, index, in_body) || try_slot(join, index, sp) ||
           try_slot(join, index, sp - GO_WORD_BYTES) || try_slot(join, index, in_call);
}

static bool try_frames_from(struct join *join, size_t first)
{
    for (size_t i = first, tried = 0; i < join->end && tried < MOST_LAGGING_FRAMES; i++) {
        if (is_go(join, i) && try_frame(join, i))
            return true;
        tried += is_go(join, i);
    }
    return false;
}

/* The loop finds where to go on just below SP. Frames within it are then only on their way out. */
static bool try_resuming(struct join *join, bool is_in_loop)
{
    const struct go_stack *stack = join->stack;
    uint64_t pc = word_at(stack, stack->sp - GO_WORD_BYTES);
    if (!is_in_loop && pc != stack->saved_pc)
        return false;
    join->chain = unwind(join->runtime, stack, pc, stack->sp, join->most, &join->callers);
    return join->chain != CHAIN_BROKEN;
}

/* Whether it stands just after a call or at its final return, as a frame does that Go abandons. */
static bool may_be_leaving(const struct go_runtime *runtime, struct go_stack_frame frame)
{
    const struct go_program *program = runtime->program;
    uint64_t pc = go_pc_at(program, frame.function, frame.offset);
    uint32_t call_offset = pc ? go_offset_of(program, pc) : UINT32_MAX;
    struct wasm_instruction call;
    return frame.offset >= call_offset &&
           (go_is_dispatch(program, frame.function, frame.offset) ||
            decode_call(runtime->module, frame.function, call_offset, &call));
}

static bool is_resume_loop(const struct go_runtime *runtime, uint32_t function)
{
    return function != GO_NO_FUNCTION &&
           (function == runtime->resume_loops[0] || function == runtime->resume_loops[1]);
}

/* The frame that left the goroutine's stack for the scheduler's, or else 0. */
static size_t find_stack_switch(const struct join *join)
{
    for (size_t i = join->end; i-- > 0;) {
        enum go_role role = role_of(join->runtime, join->wasm[i].function);
        if (role == GO_MCALL || role == GO_MORESTACK || role == GO_SYSTEMSTACK)
            return i;
    }
    return 0;
}

/* Which of the wasm frames stay, as the innermost. */
struct kept {
    size_t first, end;
    enum go_stack_end stack_end;
};

static struct kept find_callers(struct join *join, size_t count, size_t go_end)
{
    size_t first = find_stack_switch(join);
    enum go_role role = role_of(join->runtime, join->wasm[first].function);
    bool has_loop = join->end < count;
    bool may_join = join->stack->top && (role != GO_MCALL || join->stack->follows_yield);
    bool has_yielded = role == GO_MCALL || role == GO_MORESTACK;
    bool may_resume = may_join && has_loop && !has_yielded;
    struct kept resuming = {join->end, join->end + 1, GO_STACK_WHOLE};
    /* SP is then the next goroutine's already, and might fit these frames by chance. */
    if (may_resume && may_be_leaving(join->runtime, join->wasm[0]) &&
        try_resuming(join, join->end == 0))
        return resuming;
    if (may_join && try_frames_from(join, first))
        return (struct kept){0, join->end, GO_STACK_WHOLE};
    if (may_resume && try_resuming(join, join->end == 0))
        return resuming;
    join->callers.count = 0;
    join->chain = CHAIN_WHOLE;
    if (has_yielded)
        return (struct kept){0, first + 1, GO_STACK_OF_SCHEDULER};
    if (has_loop && join->end > 0)
        return (struct kept){0, join->end, GO_STACK_TRUNCATED};
    /* Nothing has been resumed, so no frame is missing. */
    return (struct kept){0, go_end, join->stack->top ? GO_STACK_WHOLE : GO_STACK_OF_SCHEDULER};
}

/* Go has no frame for a function that has jumped to another. */
static bool has_jumped(const struct join *join, size_t index)
{
    const struct wasm_module *module = join->runtime->module;
    struct go_stack_frame frame = join->wasm[index];
    struct wasm_instruction call;
    return index > 0 && is_go(join, index) &&
           decode_call(module, frame.function, frame.offset, &call) &&
           !is_plain_wasm_call(module, &call) && is_tail_call(module, frame.function, call);
}

static bool add_wasm_frames(const struct join *join, size_t first, size_t end,
                            struct go_stack_frames *frames)
{
    for (size_t i = first; i < end; i++)
        if (!has_jumped(join, i) && !add_frame(join->runtime, join->wasm[i], frames))
            return false;
    return true;
}

enum go_stack_end go_stack_of_running(const struct go_runtime *runtime,
                                      const struct go_stack *stack,
                                      const struct go_stack_frames *wasm, size_t most,
                                      struct go_stack_frames *frames)
{
    struct join join = {
        .runtime = runtime, .stack = stack, .wasm = wasm->items, .most = MAX(most, CHECKED_FRAMES)};
    while (join.end < wasm->count && !is_resume_loop(runtime, wasm->items[join.end].function))
        join.end++;
    size_t go_end = wasm->count;
    while (go_end > 0 && !is_go(&join, go_end - 1))
        go_end--;
    struct kept kept = go_end ? find_callers(&join, wasm->count, go_end)
                              : (struct kept){.stack_end = GO_STACK_OF_SCHEDULER};
    bool is_whole = kept.stack_end != GO_STACK_TRUNCATED && join.chain == CHAIN_WHOLE;

    frames->count = 0;
    bool has_memory =
        add_wasm_frames(&join, kept.first, kept.end, frames) &&
        go_stack_add_pcs(runtime, join.callers.items, join.callers.count, frames) &&
        (!is_whole || add_wasm_frames(&join, MAX(go_end, kept.end), wasm->count, frames));
    free(join.callers.items);
    return is_whole && has_memory ? kept.stack_end : GO_STACK_TRUNCATED;
}
