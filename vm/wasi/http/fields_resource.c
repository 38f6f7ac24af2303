/* Checks what a guest puts into its fields, and gives them back to it. */
#include "vm/wasi/http/fields_resource.h"

#include "vm/wasi/http/http_fields.h"

#include <strings.h>

enum header_error {
    HEADER_INVALID_SYNTAX,
    HEADER_FORBIDDEN,
    HEADER_IMMUTABLE,
    HEADER_FINE,
};

tapvm_error *too_many_field_lists(void)
{
    return guest_trap("no room for more HTTP fields: a guest may hold %d lists", MOST_FIELD_LISTS);
}

static tapvm_error *too_large(void)
{
    return guest_trap("no room for another HTTP field: the limits are %d fields and %d bytes",
                      MOST_FIELDS, MOST_FIELD_BYTES);
}

static enum header_error check(const struct http_fields *fields, const struct wit_value *name,
                               const struct wit_value *values, uint32_t value_count)
{
    if (fields && fields->is_immutable)
        return HEADER_IMMUTABLE;
    if (!http_is_token(name->text, name->size))
        return HEADER_INVALID_SYNTAX;
    for (uint32_t i = 0; i < value_count; i++)
        if (!http_is_field_value(values[i].data, values[i].size))
            return HEADER_INVALID_SYNTAX;
    return http_is_forbidden(name->text, name->size) ? HEADER_FORBIDDEN : HEADER_FINE;
}

static bool has_name(struct http_field field, const struct wit_value *name)
{
    return strlen(field.name) == name->size && strcasecmp(field.name, name->text) == 0;
}

tapvm_error *fields_construct(struct component_call *call, const struct wit_value *in)
{
    (void)in;
    struct http_fields *fields = fields_new(call->context);
    return fields ? call_return(call, WIT_OBJECT(fields)) : too_many_field_lists();
}

tapvm_error *fields_from_list(struct component_call *call, const struct wit_value *in)
{
    for (uint32_t i = 0; i < in[0].size; i++) {
        const struct wit_value *pair = in[0].items[i].items;
        enum header_error error = check(NULL, &pair[0], &pair[1], 1);
        if (error != HEADER_FINE)
            return call_return(call, WIT_ERR(WIT_ENUM(error)));
    }
    struct http_fields *fields = fields_new(call->context);
    if (!fields)
        return too_many_field_lists();
    for (uint32_t i = 0; i < in[0].size; i++) {
        const struct wit_value *pair = in[0].items[i].items;
        if (!fields_append(fields, pair[0].text, pair[0].size, pair[1].data, pair[1].size)) {
            fields_release(fields);
            return too_large();
        }
    }
    return call_return(call, WIT_OK(WIT_OBJECT(fields)));
}

tapvm_error *fields_get(struct component_call *call, const struct wit_value *in)
{
    struct wit_value values[MOST_FIELDS];
    size_t count = 0;
    for (struct http_field field = {0}; fields_next(in[0].object, &field);)
        if (has_name(field, &in[1]))
            values[count++] = wit_string(field.value);
    return call_return(call, WIT_LIST(values, count));
}

tapvm_error *fields_has(struct component_call *call, const struct wit_value *in)
{
    bool has = false;
    for (struct http_field field = {0}; !has && fields_next(in[0].object, &field);)
        has = has_name(field, &in[1]);
    return call_return(call, WIT_NUMBER(has));
}

static tapvm_error *change(struct component_call *call, const struct wit_value *in, bool replaces,
                           const struct wit_value *values, uint32_t value_count)
{
    struct http_fields *fields = in[0].object;
    enum header_error error = check(fields, &in[1], values, value_count);
    if (error != HEADER_FINE)
        return call_return(call, WIT_ERR(WIT_ENUM(error)));
    if (replaces)
        fields_delete(fields, in[1].text);
    for (uint32_t i = 0; i < value_count; i++)
        if (!fields_append(fields, in[1].text, in[1].size, values[i].data, values[i].size))
            return too_large();
    return call_return(call, WIT_OK_EMPTY);
}

tapvm_error *fields_set(struct component_call *call, const struct wit_value *in)
{
    return change(call, in, true, in[2].items, in[2].size);
}

tapvm_error *fields_remove(struct component_call *call, const struct wit_value *in)
{
    return change(call, in, true, NULL, 0);
}

tapvm_error *fields_add(struct component_call *call, const struct wit_value *in)
{
    return change(call, in, false, &in[2], 1);
}

tapvm_error *fields_entries(struct component_call *call, const struct wit_value *in)
{
    struct wit_value entries[MOST_FIELDS], pairs[MOST_FIELDS][2];
    size_t count = 0;
    for (struct http_field field = {0}; fields_next(in[0].object, &field); count++) {
        pairs[count][0] = wit_string(field.name);
        pairs[count][1] = wit_string(field.value);
        entries[count] = WIT_LIST(pairs[count], 2);
    }
    return call_return(call, WIT_LIST(entries, count));
}

tapvm_error *fields_clone(struct component_call *call, const struct wit_value *in)
{
    struct http_fields *copy = fields_copy(in[0].object);
    return copy ? call_return(call, WIT_OBJECT(copy)) : too_many_field_lists();
}
