/* Lists of HTTP fields, and their syntax. https://www.rfc-editor.org/rfc/rfc9110#section-5 */
#include "vm/wasi/http/http_fields.h"

#include <strings.h>

#define MOST_LENGTH_DIGITS 18

struct http_fields *fields_new(struct wasi_guest *guest)
{
    struct http_fields *fields =
        guest->field_list_count < MOST_FIELD_LISTS ? malloc(sizeof *fields) : NULL;
    if (fields) {
        *fields = (struct http_fields){.guest = guest, .references = 1};
        guest->field_list_count++;
    }
    return fields;
}

struct http_fields *fields_copy(const struct http_fields *fields)
{
    struct http_fields *copy = fields_new(fields->guest);
    if (!copy || !fields->text.count)
        return copy;
    if (!ARRAY_RESERVE(&copy->text, fields->text.count)) {
        fields_release(copy);
        return NULL;
    }
    memcpy(copy->text.items, fields->text.items, fields->text.count);
    copy->text.count = fields->text.count;
    copy->count = fields->count;
    return copy;
}

struct http_fields *fields_retain(struct http_fields *fields)
{
    fields->references++;
    return fields;
}

void fields_release(struct http_fields *fields)
{
    if (!fields || --fields->references)
        return;
    fields->guest->field_list_count--;
    free(fields->text.items);
    free(fields);
}

bool http_is_token(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
        if (!is_letter && (!c || !strchr("-0123456789!#$%&'*+.^_`|~", c)))
            return false;
    }
    return size > 0;
}

bool http_is_field_value(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (((unsigned char)text[i] < ' ' && text[i] != '\t') || text[i] == '\x7f')
            return false;
    return true;
}

bool http_is_forbidden(const char *name, size_t size)
{
    static const char *const names[] = {"connection",
                                        "host",
                                        "http2-settings",
                                        "keep-alive",
                                        "proxy-authenticate",
                                        "proxy-connection",
                                        "proxy-authorization",
                                        "transfer-encoding",
                                        "upgrade"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == size && strncasecmp(names[i], name, size) == 0)
            return true;
    return false;
}

static void add_text(struct http_fields *fields, const char *text, size_t size)
{
    if (size)
        memcpy(fields->text.items + fields->text.count, text, size);
    fields->text.count += size;
    fields->text.items[fields->text.count++] = '\0';
}

bool fields_append(struct http_fields *fields, const char *name, size_t name_size,
                   const char *value, size_t value_size)
{
    size_t bytes = fields->text.count + name_size + value_size + 2;
    if (fields->count == MOST_FIELDS ||
        bytes + 2 * ((size_t)fields->count + 1) > MOST_FIELD_BYTES ||
        !ARRAY_RESERVE(&fields->text, bytes))
        return false;
    add_text(fields, name, name_size);
    add_text(fields, value, value_size);
    fields->count++;
    return true;
}

bool fields_receive(struct http_fields *fields, const char *name, size_t name_size,
                    const char *value, size_t value_size)
{
    size_t start = fields->text.count;
    if (http_is_forbidden(name, name_size))
        return true;
    if (!fields_append(fields, name, name_size, value, value_size))
        return false;
    for (char *c = fields->text.items + start; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return true;
}

void fields_delete(struct http_fields *fields, const char *name)
{
    size_t kept = 0;
    for (size_t at = 0, size; at < fields->text.count; at += size) {
        char *field = fields->text.items + at;
        size = strlen(field) + 1;
        size += strlen(field + size) + 1;
        if (strcasecmp(field, name) == 0) {
            fields->count--;
        } else {
            memmove(fields->text.items + kept, field, size);
            kept += size;
        }
    }
    fields->text.count = kept;
}

bool fields_next(const struct http_fields *fields, struct http_field *field)
{
    const char *name = field->value ? strchr(field->value, '\0') + 1 : fields->text.items;
    if (!fields->count || name == fields->text.items + fields->text.count)
        return false;
    *field = (struct http_field){.name = name, .value = strchr(name, '\0') + 1};
    return true;
}

bool fields_content_length(const struct http_fields *fields, uint64_t *length)
{
    *length = UNKNOWN_LENGTH;
    for (struct http_field field = {0}; fields_next(fields, &field);) {
        if (strcasecmp(field.name, "content-length") != 0)
            continue;
        size_t digits = strspn(field.value, "0123456789");
        if (*length != UNKNOWN_LENGTH || !digits || digits > MOST_LENGTH_DIGITS ||
            field.value[digits + strspn(field.value + digits, " \t")])
            return false;
        *length = strtoull(field.value, NULL, 10);
    }
    return true;
}
