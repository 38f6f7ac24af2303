/* Builds and compares values by their types, with none of the runtime's own lifting or lowering. */
#include "tests/conformance/component/script_value.h"

#include <err.h>
#include <math.h>

static ARRAY(void *) allocations;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory || !ARRAY_PUSH(&allocations, memory))
        err(EXIT_FAILURE, "a script's value");
    return memory;
}

void script_values_free(void)
{
    while (allocations.count)
        free(allocations.items[--allocations.count]);
}

static bool is_list(const struct component_type *type)
{
    return type->kind == COMPONENT_LIST || type->kind == COMPONENT_FIXED_LIST;
}

static const struct component_type *item_type(const struct component_type *type, size_t index)
{
    return is_list(type) ? type->element : type->members[index].type;
}

static bool has_right_length(const struct component_type *type, const json_t *json)
{
    return json_is_array(json) &&
           (type->kind == COMPONENT_LIST ||
            json_array_size(json) == (is_list(type) ? type->length : type->member_count));
}

/* Of a type that is plain, or a list of one. */
static bool write_bytes(const struct component_type *type, const json_t *json, uint8_t *to)
{
    if (type->kind < COMPONENT_STRING && json_is_string(json)) {
        uint64_t number = strtoull(json_string_value(json), NULL, 10);
        memcpy(to, &number, type->size);
        return true;
    }
    bool fits = type->kind > COMPONENT_STRING && has_right_length(type, json);
    for (size_t i = 0; fits && i < json_array_size(json); i++) {
        fits = write_bytes(item_type(type, i), json_array_get(json, i), to);
        to += item_type(type, i)->size;
    }
    return fits;
}

static bool holds_bytes(const struct component_type *type)
{
    return type->kind == COMPONENT_LIST && type->element->is_plain;
}

static bool read_items(const struct component_type *type, const json_t *json,
                       struct wit_value *value)
{
    size_t count = json_array_size(json);
    if (holds_bytes(type)) {
        uint8_t *bytes = allocate(count, type->element->size);
        *value = WIT_DATA(bytes, count);
        return write_bytes(type, json, bytes);
    }
    struct wit_value *items = allocate(count, sizeof(*items));
    *value = WIT_LIST(items, count);
    bool fits = has_right_length(type, json);
    for (size_t i = 0; fits && i < count; i++)
        fits = script_value_read(item_type(type, i), json_array_get(json, i), &items[i]);
    return fits;
}

/* The count of members if there is none. */
static uint32_t member_named(const struct component_type *type, const json_t *name)
{
    uint32_t index = json_is_string(name) ? 0 : type->member_count;
    while (index < type->member_count &&
           strcmp(type->members[index].name, json_string_value(name)) != 0)
        index++;
    return index;
}

static bool read_case(const struct component_type *type, const json_t *json,
                      struct wit_value *value)
{
    value->tag = member_named(type, json_array_get(json, 0));
    if (value->tag == type->member_count)
        return false;
    if (!type->members[value->tag].type)
        return json_array_size(json) == 1;
    struct wit_value *payload = allocate(1, sizeof(*payload));
    value->payload = payload;
    return script_value_read(type->members[value->tag].type, json_array_get(json, 1), payload);
}

static bool read_flags(const struct component_type *type, const json_t *json,
                       struct wit_value *value)
{
    for (size_t i = 0; i < json_array_size(json); i++)
        value->number |= UINT64_C(1) << member_named(type, json_array_get(json, i));
    return json_is_array(json) && !(value->number >> type->member_count);
}

bool script_value_read(const struct component_type *type, const json_t *json,
                       struct wit_value *value)
{
    *value = (struct wit_value){0};
    const char *text = json_string_value(json);
    if (type->kind <= COMPONENT_STRING && !text)
        return false;
    switch (type->kind) {
    case COMPONENT_BOOL ... COMPONENT_U64:
    case COMPONENT_CHAR:
        value->number = strtoull(text, NULL, 10);
        return true;
    case COMPONENT_F32:
        value->f32 = strtof(text, NULL);
        return true;
    case COMPONENT_F64:
        value->f64 = strtod(text, NULL);
        return true;
    case COMPONENT_STRING:
        *value = WIT_DATA(text, json_string_length(json));
        return true;
    case COMPONENT_LIST ... COMPONENT_TUPLE:
    case COMPONENT_FUNCTION:
        return read_items(type, json, value);
    case COMPONENT_VARIANT ... COMPONENT_RESULT:
        return read_case(type, json, value);
    case COMPONENT_FLAGS:
        return read_flags(type, json, value);
    default:
        return false;
    }
}

static bool floats_equal(double first, double second)
{
    return isnan(first) ? isnan(second) : first == second && !signbit(first) == !signbit(second);
}

static bool bytes_equal(const struct wit_value *first, const struct wit_value *second,
                        size_t item_size)
{
    return first->size == second->size &&
           (!first->size || memcmp(first->data, second->data, first->size * item_size) == 0);
}

static bool items_equal(const struct component_type *type, const struct wit_value *first,
                        const struct wit_value *second)
{
    bool are_equal = first->size == second->size;
    for (uint32_t i = 0; are_equal && i < first->size; i++)
        are_equal = script_values_equal(item_type(type, i), &first->items[i], &second->items[i]);
    return are_equal;
}

bool script_values_equal(const struct component_type *type, const struct wit_value *first,
                         const struct wit_value *second)
{
    switch (type->kind) {
    case COMPONENT_F32:
        return floats_equal(first->f32, second->f32);
    case COMPONENT_F64:
        return floats_equal(first->f64, second->f64);
    case COMPONENT_STRING:
        return bytes_equal(first, second, 1);
    case COMPONENT_LIST ... COMPONENT_TUPLE:
        return holds_bytes(type) ? bytes_equal(first, second, type->element->size)
                                 : items_equal(type, first, second);
    case COMPONENT_VARIANT ... COMPONENT_RESULT:
        return first->tag == second->tag && (!type->members[first->tag].type ||
                                             script_values_equal(type->members[first->tag].type,
                                                                 first->payload, second->payload));
    default:
        return first->number == second->number;
    }
}
