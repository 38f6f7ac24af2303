/* https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#loading */
#include "vm/component/value_lifting.h"

#include <inttypes.h>
#include <math.h>

#include "vm/component/guest_access.h"
#include "vm/component/handles.h"
#include "vm/component/transcoding.h"

/* A handle that was lent, or one that was moved out and is still on its way. */
struct lifted_handle {
    struct lifted_handle *next;
    uint64_t representation;
    uint32_t resource;
    uint32_t lent; /* its number, or 0 */
};

static tapvm_error *lift(struct lifter *lifter, const struct component_type *type,
                         struct place place, struct wit_value *value);

static tapvm_error *lift_scalar(const struct component_type *type, uint64_t bits,
                                struct wit_value *value)
{
    unsigned unused_bits = 64 - 8 * type->size;
    *value = WIT_NUMBER(bits);
    switch (type->kind) {
    case COMPONENT_BOOL:
        value->number = bits != 0;
        return NULL;
    case COMPONENT_S8:
    case COMPONENT_S16:
    case COMPONENT_S32:
        value->signed_number = (int64_t)(bits << unused_bits) >> unused_bits;
        return NULL;
    case COMPONENT_F32:
        value->f32 = isnan(value->f32) ? NAN : value->f32;
        return NULL;
    case COMPONENT_F64:
        value->f64 = isnan(value->f64) ? (double)NAN : value->f64;
        return NULL;
    case COMPONENT_CHAR:
        return is_scalar_value(bits) ? NULL : guest_trap("0x%" PRIx64 " is not a valid char", bits);
    case COMPONENT_FLAGS:
        value->number &= (UINT64_C(1) << type->member_count) - 1;
        return NULL;
    default:
        value->number = bits << unused_bits >> unused_bits;
        return NULL;
    }
}

static struct wit_value *add_items(struct lifter *lifter, uint32_t count, struct wit_value *value)
{
    struct wit_value *items = scratch_take(lifter->scratch, count * sizeof *items);
    *value = WIT_LIST(items, count);
    return items;
}

static tapvm_error *lift_elements(struct lifter *lifter, const struct component_type *element,
                                  uint32_t count, struct place place, struct wit_value *value)
{
    struct wit_value *items = add_items(lifter, count, value);
    if (!items)
        return too_much_to_lift();
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < count; i++)
        error = lift(lifter, element,
                     place_after(place, i * element->size, i * element->flat_count), &items[i]);
    return error;
}

static tapvm_error *lift_list(struct lifter *lifter, const struct component_type *element,
                              uint32_t address, uint32_t count, struct wit_value *value)
{
    uint64_t size = (uint64_t)count * element->size;
    uint8_t *bytes;
    tapvm_error *error = guest_sequence(&lifter->side, "a list", address, size, element->alignment,
                                        lifter->scratch, &bytes);
    if (error)
        return error;
    if (!element->is_plain)
        return lift_elements(lifter, element, count, (struct place){.bytes = bytes}, value);
    if (lifter->purpose == LIFT_TO_KEEP) {
        uint8_t *copy = scratch_take(lifter->scratch, size);
        if (!copy)
            return too_much_to_lift();
        bytes = memcpy(copy, bytes, size);
    }
    *value = WIT_DATA(bytes, count);
    return NULL;
}

static tapvm_error *lift_sequence(struct lifter *lifter, const struct component_type *type,
                                  struct place place, struct wit_value *value)
{
    uint32_t address = (uint32_t)place_read(place, 4);
    uint32_t length = (uint32_t)place_read(place_after(place, 4, 1), 4);
    if (type->kind == COMPONENT_LIST)
        return lift_list(lifter, type->element, address, length, value);
    tapvm_error *error = string_view(&lifter->side, address, length, lifter->scratch, value);
    return error || lifter->purpose == LIFT_FOR_GUEST ? error : string_copy(lifter->scratch, value);
}

static tapvm_error *lift_fields(struct lifter *lifter, const struct component_type *type,
                                struct place place, struct wit_value *value)
{
    struct wit_value *items = add_items(lifter, type->member_count, value);
    if (!items)
        return too_much_to_lift();
    tapvm_error *error = NULL;
    for (uint32_t i = 0, flat = 0; !error && i < type->member_count; i++) {
        const struct component_member *field = &type->members[i];
        error = lift(lifter, field->type, place_after(place, field->offset, flat), &items[i]);
        flat += field->type->flat_count;
    }
    return error;
}

static tapvm_error *lift_case(struct lifter *lifter, const struct component_type *type,
                              struct place place, struct wit_value *value)
{
    *value = WIT_ENUM(place_read(place, type->tag_size));
    if (value->tag >= type->member_count)
        return guest_trap("invalid discriminant %u: the type has %u cases", value->tag,
                          type->member_count);
    const struct component_member *chosen = &type->members[value->tag];
    if (!chosen->type)
        return NULL;
    struct wit_value *payload = scratch_take(lifter->scratch, sizeof *payload);
    value->payload = payload;
    return payload ? lift(lifter, chosen->type, place_after(place, chosen->offset, 1), payload)
                   : too_much_to_lift();
}

static tapvm_error *lift_handle(struct lifter *lifter, const struct component_type *type,
                                uint32_t number, struct wit_value *value)
{
    *value = WIT_NUMBER(number);
    if (lifter->purpose == LIFT_TO_SHOW)
        return NULL;
    struct lifted_handle *note = scratch_take(lifter->scratch, sizeof *note);
    if (!note)
        return too_much_to_lift();
    bool is_lent = type->kind == COMPONENT_BORROW;
    uint32_t resource = type->element->resource;
    struct handle moved, *handle = &moved;
    tapvm_error *error = is_lent ? handle_find(&lifter->side, resource, number, &handle)
                                 : handle_remove(&lifter->side, resource, number, true, &moved);
    if (error)
        return error;
    handle->loans += is_lent;
    value->number = handle->representation;
    *note = (struct lifted_handle){.next = lifter->handles,
                                   .representation = handle->representation,
                                   .resource = resource,
                                   .lent = is_lent ? number : 0};
    lifter->handles = note;
    return NULL;
}

static tapvm_error *lift(struct lifter *lifter, const struct component_type *type,
                         struct place place, struct wit_value *value)
{
    switch (type->kind) {
    case COMPONENT_STRING:
    case COMPONENT_LIST:
        return lift_sequence(lifter, type, place, value);
    case COMPONENT_FIXED_LIST:
        return lift_elements(lifter, type->element, type->length, place, value);
    case COMPONENT_RECORD:
    case COMPONENT_TUPLE:
    case COMPONENT_FUNCTION:
        return lift_fields(lifter, type, place, value);
    case COMPONENT_VARIANT:
    case COMPONENT_ENUM:
    case COMPONENT_OPTION:
    case COMPONENT_RESULT:
        return lift_case(lifter, type, place, value);
    case COMPONENT_OWN:
    case COMPONENT_BORROW:
        return lift_handle(lifter, type, (uint32_t)place_read(place, type->size), value);
    default:
        return lift_scalar(type, place_read(place, type->size), value);
    }
}

tapvm_error *lift_values(struct lifter *lifter, const struct component_type *type,
                         const tapvm_value *flat, uint32_t most_flat, struct wit_value *value)
{
    struct place place = {.is_flat = true, .flat = (tapvm_value *)flat};
    tapvm_error *error = NULL;
    if (type->flat_count > most_flat) {
        place.is_flat = false;
        error = guest_range(&lifter->side,
                            type->kind == COMPONENT_FUNCTION ? "a block of parameters" : "a result",
                            (uint32_t)flat->i32, type->size, type->alignment, &place.bytes);
    }
    if (!error)
        error = lift(lifter, type, place, value);
    for (const struct lifted_handle *note = lifter->handles; error && note; note = note->next)
        if (!note->lent)
            drop_host_object(lifter->side.instance, note->resource, note->representation);
    return error;
}

void lifter_end_loans(const struct lifter *lifter)
{
    const struct inner_instance *inner = &lifter->side.instance->inner[lifter->side.inner];
    for (const struct lifted_handle *note = lifter->handles; note; note = note->next)
        if (note->lent)
            inner->handles.items[note->lent - 1].loans--;
}
