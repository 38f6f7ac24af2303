#include "vm/runtime/call_stack.h"

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/text.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/go_guest.h"

static struct call_frame found_by(const struct walk *walk)
{
    return (struct call_frame){walk->function, walk_place(walk),
                               walk->compiled ? NULL : walk->frame};
}

/* False without memory. Hidden wrappers take some of the frames, so it keeps twice as many. */
static bool note_wasm_frames(struct call_stack *stack, size_t most, struct go_stack_frames *frames)
{
    const tapvm_module *module = stack->store->go.instance->module;
    for (struct walk walk = stack->walk; walk_next(&walk);) {
        stack->is_truncated = frames->count / 2 > most;
        if (stack->is_truncated)
            break;
        struct call_frame frame = found_by(&walk);
        uint32_t index = walk.function->module == module ? walk.function->index : GO_NO_FUNCTION;
        if (!ARRAY_PUSH(&stack->wasm, frame) ||
            !ARRAY_PUSH(frames, (struct go_stack_frame){index, frame.place.offset,
                                                        (uint32_t)frames->count}))
            return false;
    }
    return true;
}

struct call_stack call_stack_open(tapvm_store *store, size_t most, bool follows_yield)
{
    struct call_stack stack = {.store = store, .walk = walk_from(store_top(store))};
    stack.uncaught = store->activation ? store->activation->uncaught : NULL;
    if (stack.uncaught) {
        stack.is_truncated = stack.uncaught->frame_count > MOST_MET_FRAMES;
        return stack;
    }
    const struct go_runtime *runtime = go_guest_runtime(store);
    struct go_stack_frames wasm = {0};
    stack.is_go = runtime && note_wasm_frames(&stack, most, &wasm);
    if (stack.is_go) {
        uint64_t g = go_guest_running(store, follows_yield);
        struct go_stack go_stack = go_guest_stack(store, g);
        go_stack.follows_yield = follows_yield;
        enum go_stack_end end = go_stack_of_running(runtime, &go_stack, &wasm, most, &stack.go);
        stack.is_truncated |= end == GO_STACK_TRUNCATED;
        if (g && end != GO_STACK_OF_SCHEDULER)
            stack.goroutine = go_guest_word(store, g + runtime->offsets->g_id);
    }
    free(wasm.items);
    return stack;
}

bool call_stack_next(struct call_stack *stack, struct call_frame *frame)
{
    if (stack->uncaught && stack->next < MIN(stack->uncaught->frame_count, MOST_MET_FRAMES)) {
        struct met_frame met = stack->uncaught->frames[stack->next++];
        *frame = (struct call_frame){met.function, {.offset = met.offset, .tier = met.tier}, NULL};
        return true;
    }
    if (!stack->is_go) {
        if (stack->is_truncated || !walk_next(&stack->walk))
            return false;
        *frame = found_by(&stack->walk);
        return true;
    }
    if (stack->next == stack->go.count)
        return false;
    struct go_stack_frame found = stack->go.items[stack->next++];
    if (found.origin == GO_SUSPENDED)
        *frame = (struct call_frame){&stack->store->go.instance->module->functions[found.function],
                                     {.offset = found.offset, .tier = TIER_SUSPENDED},
                                     NULL};
    else
        *frame = stack->wasm.items[found.origin];
    return true;
}

uint32_t call_stack_depth(const struct call_stack *stack)
{
    if (stack->is_go)
        return (uint32_t)stack->go.count + stack->is_truncated;
    return count_guest_frames(store_top(stack->store)) +
           (stack->uncaught ? stack->uncaught->frame_count : 0);
}

void call_stack_close(struct call_stack *stack)
{
    free(stack->wasm.items);
    free(stack->go.items);
}
