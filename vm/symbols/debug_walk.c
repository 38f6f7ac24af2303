/* Steps through the tree of entries in linear time. */
#include "vm/symbols/debug_walk.h"

static bool fail_walk(struct debug_info *info, struct entry_walk *walk)
{
    debug_note_damage(info);
    walk->is_damaged = true;
    return false;
}

/*
 * To ask libdw for a parent's sibling would read the parent's children again, once for each level.
 * So this steps over the zero bytes that end lists of children by itself.
 */
static bool step(struct debug_info *info, struct entry_walk *walk)
{
    Dwarf_Die next;
    int status = info->dw->dwarf_child(&walk->entry, &next);
    if (status == 0)
        walk->depth++;
    else if (status > 0 && walk->depth > 0)
        status = info->dw->dwarf_siblingof(&walk->entry, &next);
    if (status < 0)
        return fail_walk(info, walk);
    if (status > 0) {
        if (walk->depth == 0 || !next.addr)
            return false;
        char *at = next.addr, *end = info->image + info->image_size;
        for (; walk->depth > 0 && at < end && *at == 0; at++)
            walk->depth--;
        if (walk->depth == 0)
            return false;
        if (!info->dw->dwarf_die_addr_die(info->dwarf, at, &next) || next.cu != walk->entry.cu)
            return fail_walk(info, walk);
    }
    walk->entry = next;
    return true;
}

bool walk_next_entry(struct debug_info *info, struct entry_walk *walk)
{
    return debug_spend(info, 1) ? step(info, walk) : fail_walk(info, walk);
}

bool walk_next_child(struct debug_info *info, struct entry_walk *walk)
{
    while (--info->steps_left >= 0 && step(info, walk))
        if (walk->depth == 1)
            return true;
    return false;
}
