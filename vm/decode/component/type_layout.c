/*
 * Works out a type's size, alignment and flat form from those of its parts.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#alignment
 */
#include "vm/decode/component/type_layout.h"

#include <sys/param.h>

#define POINTER_BYTES 4
#define WIDE_POINTER_BYTES 8
#define HANDLE_BYTES 4

#define SCALAR(name, bytes, core, plain)                                                           \
    [name] = {.kind = (name),                                                                      \
              .size = (bytes),                                                                     \
              .alignment = (bytes),                                                                \
              .wide_size = (bytes),                                                                \
              .wide_alignment = (bytes),                                                           \
              .flat_count = 1,                                                                     \
              .flat = {core},                                                                      \
              .is_plain = (plain),                                                                 \
              .depth = 1,                                                                          \
              .part_count = 1}

static const struct component_type primitives[] = {
    SCALAR(COMPONENT_BOOL, 1, TAPVM_I32, false),
    SCALAR(COMPONENT_S8, 1, TAPVM_I32, true),
    SCALAR(COMPONENT_U8, 1, TAPVM_I32, true),
    SCALAR(COMPONENT_S16, 2, TAPVM_I32, true),
    SCALAR(COMPONENT_U16, 2, TAPVM_I32, true),
    SCALAR(COMPONENT_S32, 4, TAPVM_I32, true),
    SCALAR(COMPONENT_U32, 4, TAPVM_I32, true),
    SCALAR(COMPONENT_S64, 8, TAPVM_I64, true),
    SCALAR(COMPONENT_U64, 8, TAPVM_I64, true),
    SCALAR(COMPONENT_F32, 4, TAPVM_F32, false),
    SCALAR(COMPONENT_F64, 8, TAPVM_F64, false),
    SCALAR(COMPONENT_CHAR, 4, TAPVM_I32, false),
    [COMPONENT_STRING] = {.kind = COMPONENT_STRING,
                          .size = 2 * POINTER_BYTES,
                          .alignment = POINTER_BYTES,
                          .wide_size = 2 * WIDE_POINTER_BYTES,
                          .wide_alignment = WIDE_POINTER_BYTES,
                          .flat_count = 2,
                          .flat = {TAPVM_I32, TAPVM_I32},
                          .has_pointers = true,
                          .depth = 1,
                          .part_count = 1},
};

const struct component_type *primitive_type(enum component_type_kind kind)
{
    return &primitives[kind];
}

/* Sizes while they may still be too large. */
struct extent {
    uint64_t size, wide_size;
};

static uint8_t joined(uint8_t first, uint8_t second)
{
    if (first == second)
        return first;
    bool are_narrow =
        (first == TAPVM_I32 || first == TAPVM_F32) && (second == TAPVM_I32 || second == TAPVM_F32);
    return are_narrow ? TAPVM_I32 : TAPVM_I64;
}

/* Lays the part's flat values over those from `first` on. */
static void merge_flat(struct component_type *type, unsigned first,
                       const struct component_type *part)
{
    unsigned end = MIN(first + part->flat_count, MAX_FLAT_PARAMETERS + 1);
    for (unsigned i = first; i < MIN(end, MAX_FLAT_PARAMETERS); i++)
        type->flat[i] = i < type->flat_count ? joined(type->flat[i], part->flat[i - first])
                                             : part->flat[i - first];
    type->flat_count = (uint8_t)MAX(type->flat_count, end);
}

static void align_for(struct component_type *type, const struct component_type *part)
{
    type->alignment = MAX(type->alignment, part->alignment);
    type->wide_alignment = MAX(type->wide_alignment, part->wide_alignment);
}

static struct extent lay_out_integer(struct component_type *type, uint8_t bytes)
{
    type->alignment = type->wide_alignment = bytes;
    type->flat_count = 1;
    type->flat[0] = TAPVM_I32;
    return (struct extent){bytes, bytes};
}

static struct extent lay_out_fields(struct component_type *type, struct component_member *fields)
{
    struct extent end = {0};
    uint64_t used = 0;
    type->is_plain = true;
    for (uint32_t i = 0; i < type->member_count; i++) {
        const struct component_type *field = fields[i].type;
        end.size = roundup(end.size, field->alignment);
        fields[i].offset = (uint32_t)end.size;
        end.size += field->size;
        end.wide_size = roundup(end.wide_size, field->wide_alignment) + field->wide_size;
        used += field->size;
        type->is_plain &= field->is_plain;
        align_for(type, field);
        merge_flat(type, type->flat_count, field);
    }
    type->is_plain &= used == roundup(end.size, type->alignment);
    return end;
}

static struct extent lay_out_cases(struct component_type *type, struct component_member *cases)
{
    uint32_t highest = type->member_count - 1;
    type->tag_size = highest <= UINT8_MAX ? 1 : highest <= UINT16_MAX ? 2 : 4;
    lay_out_integer(type, type->tag_size);
    struct extent payload = {0};
    for (uint32_t i = 0; i < type->member_count; i++) {
        const struct component_type *part = cases[i].type;
        if (!part)
            continue;
        payload.size = MAX(payload.size, part->size);
        payload.wide_size = MAX(payload.wide_size, part->wide_size);
        align_for(type, part);
        merge_flat(type, 1, part);
    }
    /* The tag is as large as its alignment, so the payload starts at the type's own. */
    for (uint32_t i = 0; i < type->member_count; i++)
        cases[i].offset = type->alignment;
    return (struct extent){type->alignment + payload.size,
                           type->wide_alignment + payload.wide_size};
}

static struct extent lay_out_fixed_list(struct component_type *type)
{
    const struct component_type *element = type->element;
    align_for(type, element);
    type->is_plain = element->is_plain;
    for (uint32_t i = 0; i < MIN(type->length, MAX_FLAT_PARAMETERS + 1); i++)
        merge_flat(type, type->flat_count, element);
    return (struct extent){(uint64_t)type->length * element->size,
                           (uint64_t)type->length * element->wide_size};
}

static struct extent lay_out(struct component_type *type, struct component_member *members)
{
    const struct component_type *span = &primitives[COMPONENT_STRING];
    switch (type->kind) {
    case COMPONENT_LIST:
        type->has_pointers = true;
        align_for(type, span);
        merge_flat(type, 0, span);
        return (struct extent){span->size, span->wide_size};
    case COMPONENT_FIXED_LIST:
        return lay_out_fixed_list(type);
    case COMPONENT_RECORD:
    case COMPONENT_TUPLE:
    case COMPONENT_FUNCTION:
        return lay_out_fields(type, members);
    case COMPONENT_VARIANT:
    case COMPONENT_ENUM:
    case COMPONENT_OPTION:
    case COMPONENT_RESULT:
        return lay_out_cases(type, members);
    case COMPONENT_FLAGS:
        return lay_out_integer(type, type->member_count <= 8    ? 1
                                     : type->member_count <= 16 ? 2
                                                                : 4);
    case COMPONENT_OWN:
    case COMPONENT_BORROW:
        return lay_out_integer(type, HANDLE_BYTES);
    default:
        return (struct extent){0};
    }
}

static void inherit(struct component_type *type, const struct component_type *part, bool is_result)
{
    if (!part)
        return;
    type->has_pointers |= part->has_pointers && !is_result;
    type->has_borrows |= part->has_borrows;
    type->has_resources |= part->has_resources;
    type->has_nominal_types |= part->has_nominal_types;
    type->depth = (uint8_t)MAX(type->depth, part->depth + 1);
    type->part_count = MIN(type->part_count + part->part_count, COMPONENT_MAX_TYPE_PARTS + 1);
}

static int compare_names(const void *first, const void *second, void *members)
{
    const struct component_member *list = members;
    return ASCENDING((uintptr_t)list[*(const uint32_t *)first].name,
                     (uintptr_t)list[*(const uint32_t *)second].name);
}

static const uint32_t *sort_members(struct component_decoder *decoder,
                                    struct component_member *members, uint32_t count)
{
    uint32_t *order = decoder_allocate(decoder, NULL, count, sizeof(*order));
    if (!order)
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), compare_names, members);
    return order;
}

const struct component_member *find_member(const struct component_type *type, const void *name)
{
    size_t at = PARTITION_POINT(i, type->member_count,
                                (uintptr_t)type->members[type->by_name[i]].name < (uintptr_t)name);
    if (at == type->member_count || type->members[type->by_name[at]].name != name)
        return NULL;
    return &type->members[type->by_name[at]];
}

const struct component_type *copy_type(struct component_decoder *decoder,
                                       const struct component_type *type)
{
    const struct component_type *copy = decoder_allocate(decoder, type, 1, sizeof(*type));
    return copy ? copy : harmless_type();
}

const struct component_type *make_type(struct component_decoder *decoder,
                                       struct component_type draft)
{
    struct component_member *members =
        decoder_allocate(decoder, draft.members, draft.member_count, sizeof(*members));
    if (!members)
        return harmless_type();
    draft.members = members;
    draft.depth = draft.alignment = draft.wide_alignment = 1;
    draft.part_count = 1;
    draft.has_borrows = draft.kind == COMPONENT_BORROW;
    draft.has_resources = draft.kind == COMPONENT_RESOURCE;
    draft.has_nominal_types = is_nominal(&draft);
    for (uint32_t i = 0; i < draft.member_count; i++)
        inherit(&draft, members[i].type, false);
    inherit(&draft, draft.element, draft.kind == COMPONENT_FUNCTION);
    if (draft.kind >= COMPONENT_INSTANCE)
        draft.by_name = sort_members(decoder, members, draft.member_count);

    struct extent extent = lay_out(&draft, members);
    uint64_t wide_size = roundup(extent.wide_size, draft.wide_alignment);
    draft.size = (uint32_t)roundup(extent.size, draft.alignment);
    draft.wide_size = (uint32_t)wide_size;
    /* A map's pair is no type of the component's, so only its two halves are limited. */
    if (wide_size >= COMPONENT_MAX_VALUE_BYTES && !draft.is_map)
        fail_invalid(decoder, "a value of this type would take %u MiB or more",
                     COMPONENT_MAX_VALUE_BYTES >> 20);
    else if (draft.depth > COMPONENT_MAX_DEPTH)
        fail_as(decoder, TAPVM_ERROR_LIMIT, "a type nests more than %u deep", COMPONENT_MAX_DEPTH);
    else if (draft.part_count > COMPONENT_MAX_TYPE_PARTS)
        fail_as(decoder, TAPVM_ERROR_LIMIT, "a type has more than %u parts, written out in full",
                COMPONENT_MAX_TYPE_PARTS);
    return copy_type(decoder, &draft);
}

const struct component_type *make_type_of(struct component_decoder *decoder,
                                          struct component_type draft,
                                          const struct member_list *list)
{
    draft.members = list->members.items;
    draft.member_count = (uint32_t)list->members.count;
    return make_type(decoder, draft);
}
