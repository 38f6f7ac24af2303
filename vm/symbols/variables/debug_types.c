/* Reduces the entry of a type to the few kinds that reading a value needs. */
#include "vm/symbols/variables/debug_types.h"

#include <dwarf.h>

#include "vm/symbols/variables/debug_globals.h"

bool entry_has(struct debug_info *info, Dwarf_Die *entry, unsigned attribute)
{
    Dwarf_Attribute found;
    return info->dw->dwarf_attr_integrate(entry, attribute, &found) != NULL;
}

uint64_t entry_number(struct debug_info *info, Dwarf_Die *entry, unsigned attribute,
                      uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    const struct libdw *dw = info->dw;
    return dw->dwarf_formudata(dw->dwarf_attr_integrate(entry, attribute, &found), &number) == 0
               ? number
               : otherwise;
}

const char *entry_text(struct debug_info *info, Dwarf_Die *entry, unsigned attribute)
{
    Dwarf_Attribute found;
    const struct libdw *dw = info->dw;
    return debug_symbol(info,
                        dw->dwarf_formstring(dw->dwarf_attr_integrate(entry, attribute, &found)));
}

struct source_type entry_type(struct debug_info *info, Dwarf_Die *entry)
{
    Dwarf_Attribute found;
    Dwarf_Die type;
    const struct libdw *dw = info->dw;
    bool has_type =
        dw->dwarf_formref_die(dw->dwarf_attr_integrate(entry, DW_AT_type, &found), &type);
    return (struct source_type){has_type ? type.addr : NULL, 0};
}

static struct type describe(struct debug_info *info, struct source_type type, uint32_t depth);

/* One entry has all the dimensions of an array. */
static void describe_array(struct debug_info *info, struct type *array, uint32_t dimension,
                           uint32_t depth)
{
    struct entry_walk walk = {.entry = array->entry};
    uint64_t bytes = describe(info, array->target, depth + 1).bytes;
    for (uint32_t i = 0; walk_next_child(info, &walk); i++) {
        uint32_t count = entry_number(info, &walk.entry, DW_AT_count,
                                      entry_number(info, &walk.entry, DW_AT_upper_bound, -1) + 1);
        if (i == dimension)
            array->count = count;
        if (i > dimension)
            array->target = (struct source_type){array->entry.addr, dimension + 1};
        if (i >= dimension && (bytes *= count) > UINT32_MAX)
            return;
    }
    array->kind = TYPE_ARRAY;
    array->bytes = bytes;
}

static void describe_base(struct debug_info *info, struct type *type)
{
    switch (entry_number(info, &type->entry, DW_AT_encoding, 0)) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        type->is_signed = true;
        type->kind = TYPE_INTEGER;
        break;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_boolean:
    case DW_ATE_UTF:
        type->kind = TYPE_INTEGER;
        break;
    case DW_ATE_float:
        type->kind = TYPE_FLOAT;
        break;
    default:
        break;
    }
}

static struct type describe(struct debug_info *info, struct source_type type, uint32_t depth)
{
    struct type found = {.name = type.entry ? "" : "void"};
    if (!type.entry || depth > MAX_TYPE_DEPTH || --info->steps_left < 0 ||
        !info->dw->dwarf_die_addr_die(info->dwarf, type.entry, &found.entry))
        return found;
    found.name = entry_text(info, &found.entry, DW_AT_name) ?: "";
    found.bytes = entry_number(info, &found.entry, DW_AT_byte_size, 0);
    found.target = entry_type(info, &found.entry);
    int tag = info->dw->dwarf_tag(&found.entry);
    switch (tag) {
    case DW_TAG_typedef:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return describe(info, found.target, depth + 1);
    case DW_TAG_base_type:
        describe_base(info, &found);
        break;
    case DW_TAG_enumeration_type:
        found.kind = TYPE_INTEGER;
        found.is_signed = !found.target.entry || describe(info, found.target, depth + 1).is_signed;
        break;
    case DW_TAG_pointer_type:
    case DW_TAG_unspecified_type: /* nullptr_t */
        found.kind = TYPE_POINTER;
        found.bytes = pointer_bytes(info);
        break;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        found.kind = TYPE_REFERENCE;
        found.bytes = pointer_bytes(info);
        break;
    case DW_TAG_array_type:
        describe_array(info, &found, type.dimension, depth);
        break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        if (!entry_has(info, &found.entry, DW_AT_declaration))
            found.kind = TYPE_STRUCTURE;
        else if ((type.entry = debug_find_structure(info, found.name)))
            return describe(info, type, depth + 1);
        break;
    default:
        break;
    }
    return found;
}

struct type type_describe(struct debug_info *info, struct source_type type)
{
    return describe(info, type, 0);
}

bool type_member_at(struct debug_info *info, Dwarf_Die *entry, struct member *member)
{
    int tag = info->dw->dwarf_tag(entry);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        entry_has(info, entry, DW_AT_declaration))
        return false;
    uint64_t offset = 0;
    if (entry_has(info, entry, DW_AT_data_member_location))
        offset = entry_number(info, entry, DW_AT_data_member_location, UINT64_MAX);
    uint64_t bits = entry_number(info, entry, DW_AT_bit_size, 0);
    uint64_t bit = entry_number(info, entry, DW_AT_data_bit_offset, 0);
    /* The older form counts from the top of a storage unit, and may be negative. */
    if (entry_has(info, entry, DW_AT_bit_offset))
        bit = 8 * entry_number(info, entry, DW_AT_byte_size, 0) - bits -
              entry_number(info, entry, DW_AT_bit_offset, 0);
    if (offset > INT32_MAX || bit > INT32_MAX || bits > UINT8_MAX)
        return false;
    *member = (struct member){entry_text(info, entry, DW_AT_name), entry_type(info, entry),
                              offset + bit / 8, bit % 8, bits};
    return true;
}
