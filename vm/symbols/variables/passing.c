/*
 * C and C++ follow https://github.com/WebAssembly/tool-conventions/blob/main/BasicCABI.md. Rust has
 * no stable convention, but passes what consists of one or two scalars as those scalars.
 */
#include "vm/symbols/variables/passing.h"

#include <dwarf.h>

#define WORD_BYTES 8

/* The distinct scalars that a type consists of. */
struct flattening {
    struct debug_info *info;
    enum convention convention;
    bool is_aggregate; /* too many, or overlapping */
    uint32_t visits;   /* of scalars, with repeats */
    struct passing passing;
};

static void add_slot(struct flattening *flat, struct slot slot)
{
    struct passing *passing = &flat->passing;
    for (uint32_t i = 0; i < passing->slot_count; i++) {
        const struct slot *other = &passing->slots[i];
        if (other->offset == slot.offset && other->bytes == slot.bytes && other->type == slot.type)
            return;
        flat->is_aggregate |=
            other->offset < slot.offset + slot.bytes && slot.offset < other->offset + other->bytes;
    }
    if (passing->slot_count == COUNT_OF(passing->slots)) {
        flat->is_aggregate = true;
        return;
    }
    passing->slots[passing->slot_count++] = slot;
    if (slot.offset < passing->slots[0].offset) {
        passing->slots[1] = passing->slots[0];
        passing->slots[0] = slot;
    }
}

static void add_scalar(struct flattening *flat, const struct type *type, uint32_t offset)
{
    bool is_wide = type->bytes == WORD_BYTES;
    flat->visits++;
    if (type->bytes > WORD_BYTES) {
        add_slot(flat, (struct slot){TAPVM_I64, offset, WORD_BYTES});
        add_slot(flat, (struct slot){TAPVM_I64, offset + WORD_BYTES, WORD_BYTES});
    } else if (type->kind == TYPE_FLOAT) {
        add_slot(flat, (struct slot){is_wide ? TAPVM_F64 : TAPVM_F32, offset, type->bytes});
    } else {
        add_slot(flat, (struct slot){is_wide ? TAPVM_I64 : TAPVM_I32, offset, type->bytes});
    }
}

static void flatten(struct flattening *flat, struct source_type of, uint32_t offset,
                    uint32_t depth);

static void flatten_members(struct flattening *flat, Dwarf_Die entry, uint32_t offset,
                            uint32_t depth)
{
    struct entry_walk walk = {.entry = entry};
    while (!flat->is_aggregate && walk_next_child(flat->info, &walk)) {
        struct member member;
        int tag = flat->info->dw->dwarf_tag(&walk.entry);
        if ((tag == DW_TAG_variant_part || tag == DW_TAG_variant) && depth < MAX_TYPE_DEPTH)
            flatten_members(flat, walk.entry, offset, depth + 1);
        else if (type_member_at(flat->info, &walk.entry, &member))
            flatten(flat, member.type, offset + member.offset, depth + 1);
    }
}

static void flatten(struct flattening *flat, struct source_type of, uint32_t offset, uint32_t depth)
{
    struct type type = type_describe(flat->info, of);
    if (type.kind == TYPE_UNKNOWN || depth > MAX_TYPE_DEPTH)
        flat->passing.is_unknown = true;
    else if (!type.bytes)
        return;
    else if (type.kind == TYPE_STRUCTURE)
        flatten_members(flat, type.entry, offset, depth);
    else if (type.kind != TYPE_ARRAY)
        add_scalar(flat, &type, offset);
    else if (type.count == 1 && flat->convention == CONVENTION_C)
        flatten(flat, type.target, offset, depth + 1);
    else
        flat->is_aggregate = true;
}

static struct passing in_one_slot(tapvm_type type, uint32_t bytes)
{
    return (struct passing){.slot_count = 1, .slots = {{type, 0, bytes}}};
}

struct passing passing_of(struct debug_info *info, struct source_type of,
                          enum convention convention)
{
    struct type type = type_describe(info, of);
    tapvm_type pointer = wasm_pointer_type(info->module);
    struct passing indirect = in_one_slot(pointer, type.bytes);
    indirect.is_indirect = true;
    if (type.kind == TYPE_STRUCTURE &&
        entry_number(info, &type.entry, DW_AT_calling_convention, 0) == DW_CC_pass_by_reference)
        return indirect;
    if (type.kind == TYPE_ARRAY && entry_has(info, &type.entry, DW_AT_GNU_vector))
        return (struct passing){.is_unknown = true};
    struct flattening flat = {.info = info, .convention = convention};
    flatten(&flat, of, 0, 0);
    const struct passing *scalars = &flat.passing;
    uint32_t bytes = scalars->slots[0].bytes + scalars->slots[1].bytes;
    if (!flat.is_aggregate && (scalars->is_unknown || !scalars->slot_count))
        return *scalars;
    if (convention == CONVENTION_C)
        return !flat.is_aggregate && flat.visits == 1 && bytes == type.bytes ? *scalars : indirect;
    if (!flat.is_aggregate && (scalars->slot_count == 2 || bytes == type.bytes))
        return *scalars;
    indirect.may_be_integer = type.bytes <= WORD_BYTES;
    if (type.bytes > pointer_bytes(info))
        return indirect;
    return in_one_slot(type.bytes <= sizeof(uint32_t) ? TAPVM_I32 : TAPVM_I64, type.bytes);
}
