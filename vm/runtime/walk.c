/* Walks guest stacks. */
#include "vm/runtime/walk.h"

#include <tapvm/language.h>

#include "vm/runtime/versions.h"

bool walk_next(struct walk *walk)
{
    while (walk->next && !frame_is_guest(walk->next))
        walk->next = walk->next->caller;
    if (!walk->next)
        return false;
    walk->frame = walk->next;
    walk->function = walk->frame->function;
    walk->next = walk->frame->caller;
    return true;
}

static enum uncounted uncounted_at(const struct code *code, const struct position *position)
{
    if (!(code->needs & TAPVM_NEEDS_COUNTS))
        return UNCOUNTED_NOTHING;
    if (position->kind & (AT_FAULT | AT_RETURNED))
        return UNCOUNTED_THROUGH;
    return position->kind & (AT_BEGUN | AT_ENTERED) ? UNCOUNTED_BEFORE : UNCOUNTED_NOTHING;
}

struct walk_place walk_place(const struct walk *walk)
{
    const struct function *function = walk->function;
    const struct code *code = frame_code(walk->frame);
    const struct position *position = code ? code_position_at(code, walk->frame->ip, AT_ANY) : NULL;
    if (!position)
        return (struct walk_place){
            .offset = function->module->wasm->functions[function->index].code_offset};
    return (struct walk_place){position->offset, TAPVM_INTERPRETED, uncounted_at(code, position)};
}

uint32_t count_guest_frames(const struct frame *frame, const struct frame *end)
{
    uint32_t count = 0;
    for (struct walk walk = walk_from(frame); walk_next(&walk) && walk.frame != end;)
        count++;
    return count;
}
