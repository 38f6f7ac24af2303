/* Each loop ends when the room does, so a huge value costs no more than its start. */
#include "vm/component/wave_text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/param.h>

#include "probes/base/array.h"
#include "probes/base/text.h"
#include "vm/component/transcoding.h"

__attribute__((format(printf, 2, 3))) static void put(struct wave_writer *writer,
                                                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vfprintf(writer->out, format, arguments);
    va_end(arguments);
    writer->room = size < 0 ? 0 : writer->room - MIN(writer->room, (size_t)size);
}

static void write_quoted(struct wave_writer *writer, char quote, const uint8_t *text, size_t size)
{
    put(writer, "%c", quote);
    for (size_t at = 0, step; at < size && writer->room; at += MAX(step, 1)) {
        uint32_t character;
        step = text_decode(text + at, size - at, &character);
        if (!step)
            put(writer, "\\x%02x", text[at]);
        else if (character == (uint32_t)quote || character == '\\')
            put(writer, "\\%c", (char)character);
        else if (character == '\n' || character == '\r' || character == '\t')
            put(writer, "\\%c", character == '\n' ? 'n' : character == '\r' ? 'r' : 't');
        else if (text_is_control(character))
            put(writer, "\\u{%x}", character);
        else
            put(writer, "%.*s", (int)step, text + at);
    }
    put(writer, "%c", quote);
}

struct source {
    struct wit_value value;
    bool is_packed; /* then its `data` is an element of a list of integers, or a part of one */
};

static void write_any(struct wave_writer *writer, const struct component_type *type,
                      struct source source);

static struct source part_of(struct source whole, size_t index, size_t offset)
{
    return whole.is_packed
               ? (struct source){.value.text = whole.value.text + offset, .is_packed = true}
               : (struct source){.value = whole.value.items[index]};
}

static void write_list(struct wave_writer *writer, const struct component_type *type,
                       struct source source)
{
    bool is_fixed = type->kind == COMPONENT_FIXED_LIST;
    uint32_t count = is_fixed ? type->length : source.value.size;
    if (!is_fixed && type->element->kind == COMPONENT_U8 && writer->shows_bytes_as_text)
        return write_quoted(writer, '"', source.value.data, count);
    source.is_packed |= !is_fixed && type->element->is_plain;
    put(writer, "[");
    for (size_t i = 0; i < count && writer->room; i++) {
        put(writer, "%s", i ? ", " : "");
        write_any(writer, type->element, part_of(source, i, i * type->element->size));
    }
    put(writer, "]");
}

static void write_fields(struct wave_writer *writer, const struct component_type *type,
                         struct source source)
{
    bool is_record = type->kind == COMPONENT_RECORD;
    put(writer, "%c", is_record ? '{' : '(');
    for (uint32_t i = 0; i < type->member_count && writer->room; i++) {
        const struct component_member *field = &type->members[i];
        put(writer, "%s%s%s", i ? ", " : "", field->name, is_record ? ": " : "");
        write_any(writer, field->type, part_of(source, i, field->offset));
    }
    put(writer, "%c", is_record ? '}' : ')');
}

static bool is_keyword(const char *name)
{
    static const char *const keywords[] = {"true", "false", "inf", "nan",
                                           "some", "none",  "ok",  "err"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcmp(keywords[i], name) == 0)
            return true;
    return false;
}

static void write_case(struct wave_writer *writer, const struct component_type *type,
                       const struct wit_value *value)
{
    const struct component_member *chosen = &type->members[value->tag];
    bool has_own_names = type->kind == COMPONENT_VARIANT || type->kind == COMPONENT_ENUM;
    put(writer, "%s%s", has_own_names && is_keyword(chosen->name) ? "%" : "", chosen->name);
    if (!chosen->type)
        return;
    put(writer, "(");
    wave_write(writer, chosen->type, value->payload);
    put(writer, ")");
}

static void write_flags(struct wave_writer *writer, const struct component_type *type,
                        uint64_t bits)
{
    const char *separator = "";
    put(writer, "{");
    for (uint32_t i = 0; i < type->member_count; i++) {
        if (bits >> i & 1) {
            put(writer, "%s%s", separator, type->members[i].name);
            separator = ", ";
        }
    }
    put(writer, "}");
}

static void write_integer(struct wave_writer *writer, const struct component_type *type,
                          struct source source)
{
    uint64_t bits = 0;
    memcpy(&bits, source.is_packed ? source.value.data : &source.value.number, type->size);
    unsigned unused_bits = 64 - 8 * type->size;
    if (wit_is_signed(type))
        put(writer, "%" PRId64, (int64_t)(bits << unused_bits) >> unused_bits);
    else
        put(writer, "%" PRIu64, bits);
}

static void write_any(struct wave_writer *writer, const struct component_type *type,
                      struct source source)
{
    const struct wit_value *value = &source.value;
    char text[VALUE_TEXT_SIZE];
    switch (type->kind) {
    case COMPONENT_BOOL:
        return put(writer, "%s", value->number ? "true" : "false");
    case COMPONENT_F32:
        return put(writer, "%s",
                   value_text(&(tapvm_value){.type = TAPVM_F32, .f32 = value->f32}, text));
    case COMPONENT_F64:
        return put(writer, "%s",
                   value_text(&(tapvm_value){.type = TAPVM_F64, .f64 = value->f64}, text));
    case COMPONENT_CHAR:
        return write_quoted(writer, '\'', (uint8_t *)text,
                            utf8_encode((uint32_t)value->number, (uint8_t *)text));
    case COMPONENT_STRING:
        return write_quoted(writer, '"', value->data, value->size);
    case COMPONENT_LIST:
    case COMPONENT_FIXED_LIST:
        return write_list(writer, type, source);
    case COMPONENT_RECORD:
    case COMPONENT_TUPLE:
        return write_fields(writer, type, source);
    case COMPONENT_VARIANT:
    case COMPONENT_ENUM:
    case COMPONENT_OPTION:
    case COMPONENT_RESULT:
        return write_case(writer, type, value);
    case COMPONENT_FLAGS:
        return write_flags(writer, type, value->number);
    default:
        return write_integer(writer, type, source);
    }
}

void wave_write(struct wave_writer *writer, const struct component_type *type,
                const struct wit_value *value)
{
    write_any(writer, type, (struct source){.value = *value});
}
