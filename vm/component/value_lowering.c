/* https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#storing */
#include "vm/component/value_lowering.h"

#include "probes/base/error.h"
#include "vm/component/guest_access.h"
#include "vm/component/handles.h"
#include "vm/component/transcoding.h"

struct lowerer {
    const struct call_side *side;
    uint32_t *borrows;
    size_t owned_count; /* of the handles that it has added */
};

/* It passes over the first *kept of them. */
static void discard_rest(const struct component_instance *instance,
                         const struct component_type *type, const struct wit_value *value,
                         size_t *kept)
{
    switch (type->kind) {
    case COMPONENT_LIST:
    case COMPONENT_FIXED_LIST: {
        uint32_t count = type->kind == COMPONENT_LIST ? value->size : type->length;
        for (uint32_t i = 0; !type->element->is_plain && i < count; i++)
            discard_rest(instance, type->element, &value->items[i], kept);
        break;
    }
    case COMPONENT_RECORD:
    case COMPONENT_TUPLE:
    case COMPONENT_FUNCTION:
        for (uint32_t i = 0; i < type->member_count; i++)
            discard_rest(instance, type->members[i].type, &value->items[i], kept);
        break;
    case COMPONENT_VARIANT:
    case COMPONENT_OPTION:
    case COMPONENT_RESULT:
        if (value->tag < type->member_count && type->members[value->tag].type && value->payload)
            discard_rest(instance, type->members[value->tag].type, value->payload, kept);
        break;
    case COMPONENT_OWN:
        if (*kept)
            --*kept;
        else
            drop_host_object(instance, type->element->resource, value->number);
        break;
    default:
        break;
    }
}

void discard_value(const struct component_instance *instance, const struct component_type *type,
                   const struct wit_value *value)
{
    discard_rest(instance, type, value, &(size_t){0});
}

static tapvm_error *lower(struct lowerer *lowerer, const struct component_type *type,
                          const struct wit_value *value, struct place place);

static tapvm_error *lower_elements(struct lowerer *lowerer, const struct component_type *element,
                                   const struct wit_value *items, uint32_t count,
                                   struct place place)
{
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < count; i++)
        error = lower(lowerer, element, &items[i],
                      place_after(place, i * element->size, i * element->flat_count));
    return error;
}

static tapvm_error *lower_list(struct lowerer *lowerer, const struct component_type *element,
                               const struct wit_value *value, uint32_t *address)
{
    uint64_t size = (uint64_t)value->size * element->size;
    if (size > MAX_SEQUENCE_BYTES)
        return guest_trap("a list is longer than %u bytes", MAX_SEQUENCE_BYTES);
    struct guest_block block = {0};
    tapvm_error *error =
        guest_reallocate(lowerer->side, &block, element->alignment, (uint32_t)size);
    *address = block.address;
    if (error || !size)
        return error;
    if (!element->is_plain)
        return lower_elements(lowerer, element, value->items, value->size,
                              (struct place){.bytes = block.bytes});
    memmove(block.bytes, value->data, size);
    return NULL;
}

static tapvm_error *lower_sequence(struct lowerer *lowerer, const struct component_type *type,
                                   const struct wit_value *value, struct place place)
{
    uint32_t address = 0, length = value->size;
    tapvm_error *error = type->kind == COMPONENT_LIST
                             ? lower_list(lowerer, type->element, value, &address)
                             : string_lower(lowerer->side, *value, &address, &length);
    if (error)
        return error;
    place_write(place, 4, address);
    place_write(place_after(place, 4, 1), 4, length);
    return NULL;
}

static tapvm_error *lower_fields(struct lowerer *lowerer, const struct component_type *type,
                                 const struct wit_value *items, struct place place)
{
    tapvm_error *error = NULL;
    for (uint32_t i = 0, flat = 0; !error && i < type->member_count; i++) {
        const struct component_member *field = &type->members[i];
        error = lower(lowerer, field->type, &items[i], place_after(place, field->offset, flat));
        flat += field->type->flat_count;
    }
    return error;
}

static tapvm_error *lower_case(struct lowerer *lowerer, const struct component_type *type,
                               const struct wit_value *value, struct place place)
{
    if (value->tag >= type->member_count || (type->members[value->tag].type && !value->payload))
        return usage_error("the host gave case %u of %u, or left out its payload", value->tag,
                           type->member_count);
    const struct component_member *chosen = &type->members[value->tag];
    place_write(place, type->tag_size, value->tag);
    return chosen->type
               ? lower(lowerer, chosen->type, value->payload, place_after(place, chosen->offset, 1))
               : NULL;
}

static tapvm_error *lower_handle(struct lowerer *lowerer, const struct component_type *type,
                                 uint64_t representation, struct place place)
{
    const struct call_side *side = lowerer->side;
    uint32_t resource = type->element->resource, number = (uint32_t)representation;
    bool is_owned = type->kind == COMPONENT_OWN;
    /* Whoever defines a resource borrows it without a handle. */
    if (is_owned ||
        side->instance->component->wasm->resources.items[resource].instance != side->inner) {
        tapvm_error *error =
            handle_add(side, resource, representation, is_owned ? NULL : lowerer->borrows, &number);
        if (error)
            return error;
    }
    lowerer->owned_count += is_owned;
    place_write(place, type->size, number);
    return NULL;
}

static tapvm_error *lower(struct lowerer *lowerer, const struct component_type *type,
                          const struct wit_value *value, struct place place)
{
    switch (type->kind) {
    case COMPONENT_STRING:
    case COMPONENT_LIST:
        return lower_sequence(lowerer, type, value, place);
    case COMPONENT_FIXED_LIST:
        return lower_elements(lowerer, type->element, value->items, type->length, place);
    case COMPONENT_RECORD:
    case COMPONENT_TUPLE:
    case COMPONENT_FUNCTION:
        return lower_fields(lowerer, type, value->items, place);
    case COMPONENT_VARIANT:
    case COMPONENT_ENUM:
    case COMPONENT_OPTION:
    case COMPONENT_RESULT:
        return lower_case(lowerer, type, value, place);
    case COMPONENT_OWN:
    case COMPONENT_BORROW:
        return lower_handle(lowerer, type, value->number, place);
    case COMPONENT_BOOL:
        place_write(place, type->size, value->number != 0);
        return NULL;
    default:
        place_write(place, type->size, value->number);
        return NULL;
    }
}

/* `error` is from finding the place. */
static tapvm_error *lower_or_discard(struct lowerer lowerer, const struct component_type *type,
                                     const struct wit_value *value, struct place place,
                                     tapvm_error *error)
{
    if (!error)
        error = lower(&lowerer, type, value, place);
    if (error)
        discard_rest(lowerer.side->instance, type, value, &lowerer.owned_count);
    return error;
}

tapvm_error *lower_arguments(const struct call_side *side, const struct component_type *function,
                             const struct wit_value *arguments, uint32_t *borrows,
                             tapvm_value *flat)
{
    struct place place = {.is_flat = true, .flat = flat};
    tapvm_error *error = NULL;
    if (function->flat_count > MAX_FLAT_PARAMETERS) {
        struct guest_block block = {0};
        error = guest_reallocate(side, &block, function->alignment, function->size);
        place_write(place, 4, block.address);
        place = (struct place){.bytes = block.bytes};
    }
    return lower_or_discard((struct lowerer){.side = side, .borrows = borrows}, function,
                            &WIT_LIST(arguments, function->member_count), place, error);
}

tapvm_error *lower_result(const struct call_side *side, const struct component_type *type,
                          const struct wit_value *result, uint32_t address, tapvm_value *flat)
{
    struct place place = {.is_flat = true, .flat = flat};
    tapvm_error *error = NULL;
    if (type->flat_count > MAX_FLAT_RESULTS) {
        place.is_flat = false;
        error = guest_range(side, "the room for a result", address, type->size, type->alignment,
                            &place.bytes);
    }
    return lower_or_discard((struct lowerer){.side = side}, type, result, place, error);
}
