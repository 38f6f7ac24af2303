/* Makes types, with their layouts in the canonical ABI. */
#ifndef VM_DECODE_COMPONENT_TYPE_LAYOUT_H
#define VM_DECODE_COMPONENT_TYPE_LAYOUT_H

#include "vm/decode/component/component_decoder.h"

/* From COMPONENT_BOOL to COMPONENT_STRING. */
const struct component_type *primitive_type(enum component_type_kind kind);

static inline const struct component_type *harmless_type(void)
{
    return primitive_type(COMPONENT_BOOL);
}

static inline bool is_value_type(const struct component_type *type)
{
    return type->kind < COMPONENT_RESOURCE;
}

/* An import or an export may use such a type only if one has given it a name. */
static inline bool is_nominal(const struct component_type *type)
{
    return type->kind == COMPONENT_RECORD || type->kind == COMPONENT_VARIANT ||
           type->kind == COMPONENT_ENUM || type->kind == COMPONENT_FLAGS ||
           type->kind == COMPONENT_RESOURCE;
}

/* Copies the draft and its members, and works out the rest. */
const struct component_type *make_type(struct component_decoder *decoder,
                                       struct component_type draft);
const struct component_type *make_type_of(struct component_decoder *decoder,
                                          struct component_type draft,
                                          const struct member_list *list);
/* Copies a complete type alone. */
const struct component_type *copy_type(struct component_decoder *decoder,
                                       const struct component_type *type);

/* An export, by its interned name; or NULL. */
const struct component_member *find_member(const struct component_type *type, const void *name);

#endif
