/* Walks guest stacks. */
#include "vm/code/walk.h"

#include <tapvm/language.h>

#include "vm/code/versions.h"
#include "vm/state/instance.h"

struct function gate_function;

static void stand_at(struct walk *walk, const struct native_site *site)
{
    walk->site = site;
    walk->function = &walk->compiled->recipe.function->module->functions[site->function];
    bool is_outermost =
        !site->parent && walk->link->caller->caller == frame_gate(walk->gate)->entry;
    walk->frame = is_outermost ? walk->gate->caller : NULL;
}

static bool next_compiled(struct walk *walk)
{
    if (walk->site && walk->site->parent) {
        stand_at(walk, image_parent_site(&walk->compiled->image, walk->site));
        return true;
    }
    const struct gate *gate = frame_gate(walk->gate);
    walk->link = walk->site ? walk->link->caller : gate->exit;
    if (walk->link->caller == gate->entry) {
        *walk = walk_from(walk->gate->caller->caller);
        return false;
    }
    uintptr_t address = walk->link->return_address - 1;
    walk->compiled = compiled_at(walk->gate->instance->store->engine, address);
    uint32_t offset = (uint32_t)(address - (uintptr_t)walk->compiled->address);
    const struct image *image = &walk->compiled->image;
    stand_at(walk, walk->link == &gate->fault ? image_fault_site(image, offset)
                                              : image_site_at(image, offset));
    return true;
}

bool walk_next(struct walk *walk)
{
    CHECK(held_locks & LOCK_ENGINE);
    while (!walk->gate || !next_compiled(walk)) {
        const struct frame *frame = walk->next;
        if (!frame)
            return false;
        CHECK(store_is_at_rest(frame->instance->store));
        walk->next = frame->caller;
        if (frame_gate(frame)) {
            walk->gate = frame;
        } else if (frame_is_guest(frame)) {
            walk->frame = frame;
            walk->function = frame->function;
            return true;
        }
    }
    return true;
}

static enum uncounted uncounted_at(unsigned needs, unsigned kind)
{
    if (!(needs & TAPVM_NEEDS_COUNTS))
        return UNCOUNTED_NOTHING;
    if (kind & (AT_FAULT | AT_RETURNED))
        return UNCOUNTED_THROUGH;
    return kind & (AT_BEGUN | AT_ENTERED) ? UNCOUNTED_BEFORE : UNCOUNTED_NOTHING;
}

struct walk_place walk_place(const struct walk *walk)
{
    if (walk->compiled)
        return (struct walk_place){walk->site->offset, TAPVM_COMPILED,
                                   uncounted_at(walk->compiled->recipe.needs, walk->site->kind)};
    const struct function *function = walk->function;
    const struct code *code = frame_code(walk->frame);
    const struct position *position = code ? code_position_at(code, walk->frame->ip, AT_ANY) : NULL;
    if (!position)
        return (struct walk_place){
            .offset = function->module->wasm->functions[function->index].code_offset};
    return (struct walk_place){position->offset, TAPVM_INTERPRETED,
                               uncounted_at(code->needs, position->kind)};
}

uint32_t count_guest_frames(const struct frame *frame)
{
    uint32_t count = 0;
    for (struct walk walk = walk_from(frame); walk_next(&walk);)
        count++;
    return count;
}
