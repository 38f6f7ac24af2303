/* The type says what must come next, so the text needs no tokens of its own. */
#include "vm/cli/values/wave_parse.h"

#include <ctype.h>

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/cli/values/value_parse.h"
#include "vm/component/transcoding.h"
#include "vm/component/wave_text.h"

#define SPACES " \t\r\n"

struct parser {
    const char *at;
    struct scratch *scratch;
};

static tapvm_error *expected(const struct parser *parser, const char *what)
{
    return *parser->at ? usage_error("expected %s at '%s'", what, parser->at)
                       : usage_error("expected %s at the end", what);
}

static bool accept(struct parser *parser, char mark)
{
    parser->at += strspn(parser->at, SPACES);
    bool is_there = *parser->at == mark;
    parser->at += is_there;
    return is_there;
}

static tapvm_error *expect(struct parser *parser, char mark)
{
    return accept(parser, mark) ? NULL : expected(parser, (char[]){'\'', mark, '\'', '\0'});
}

/* Skips to a name or a number, and gives its size. */
static size_t find_word(struct parser *parser)
{
    accept(parser, '%');
    return strcspn(parser->at, SPACES ",:()[]{}");
}

/* After an item. A comma may follow the last one too. */
static tapvm_error *end_item(struct parser *parser, char closing)
{
    return accept(parser, ',') || *parser->at == closing
               ? NULL
               : expected(parser,
                          (char[]){'\'', ',', '\'', ' ', 'o', 'r', ' ', '\'', closing, '\'', '\0'});
}

static tapvm_error *parse_member(struct parser *parser, const struct component_type *type,
                                 uint32_t *index)
{
    size_t size = find_word(parser);
    for (*index = 0; *index < type->member_count; ++*index) {
        if (text_is_word(parser->at, size, type->members[*index].name)) {
            parser->at += size;
            return NULL;
        }
    }
    char names[200] = "one of";
    for (size_t i = 0, used = strlen(names); i < type->member_count && used < sizeof names; i++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s %s", i ? "," : "",
                                 type->members[i].name);
    return expected(parser, names);
}

static bool is_in_range(const struct component_type *type, bool is_negative, uint64_t bits)
{
    uint64_t largest = UINT64_MAX >> (64 - 8 * type->size + wit_is_signed(type));
    return is_negative && bits ? wit_is_signed(type) && -bits - 1 <= largest : bits <= largest;
}

static tapvm_error *parse_number(struct parser *parser, const struct component_type *type,
                                 struct wit_value *value)
{
    size_t size = find_word(parser);
    char *word = strndup(parser->at, size);
    if (!word)
        return error_out_of_memory();
    tapvm_value number;
    tapvm_type core = type->kind == COMPONENT_F32   ? TAPVM_F32
                      : type->kind == COMPONENT_F64 ? TAPVM_F64
                                                    : TAPVM_I64;
    tapvm_error *error = value_parse(word, core, &number);
    *value = WIT_NUMBER(number.i64);
    if (core == TAPVM_I64 && (error || !is_in_range(type, *word == '-', value->number))) {
        tapvm_error_free(error);
        error = usage_error("'%s' is no %c%u: write a whole number within its range", word,
                            wit_is_signed(type) ? 's' : 'u', 8 * type->size);
    }
    free(word);
    parser->at += size;
    return error;
}

static tapvm_error *parse_bool(struct parser *parser, struct wit_value *value)
{
    size_t size = find_word(parser);
    *value = WIT_NUMBER(text_is_word(parser->at, size, "true"));
    if (!value->number && !text_is_word(parser->at, size, "false"))
        return expected(parser, "true or false");
    parser->at += size;
    return NULL;
}

/* After the backslash. Returns how many bytes it wrote, or 0. */
static size_t parse_escape(struct parser *parser, uint8_t *to)
{
    static const char letters[] = "nrt\\\"'", meanings[] = "\n\r\t\\\"'";
    const char *letter = *parser->at ? strchr(letters, *parser->at) : NULL;
    if (letter) {
        parser->at++;
        return utf8_encode((uint8_t)meanings[letter - letters], to);
    }
    if (strncmp(parser->at, "u{", 2) != 0 || !isxdigit((unsigned char)parser->at[2]))
        return 0;
    char *end;
    unsigned long character = strtoul(parser->at + 2, &end, 16);
    if (*end != '}' || !is_scalar_value(character))
        return 0;
    parser->at = end + 1;
    return utf8_encode((uint32_t)character, to);
}

static tapvm_error *parse_quoted(struct parser *parser, char quote, struct wit_value *value)
{
    *value = WIT_DATA("", 0);
    tapvm_error *error = expect(parser, quote);
    if (error)
        return error;
    size_t most = 0, size = 0;
    while (parser->at[most] && parser->at[most] != quote)
        most += parser->at[most] == '\\' && parser->at[most + 1] ? 2 : 1;
    uint8_t *text = scratch_take(parser->scratch, most);
    if (!text)
        return error_out_of_memory();
    for (size_t step; *parser->at && *parser->at != quote; size += step) {
        text[size] = (uint8_t)*parser->at++;
        step = text[size] == '\\' ? parse_escape(parser, text + size) : 1;
        if (!step)
            return expected(parser, "an escape such as \\n or \\u{e9}");
    }
    *value = WIT_DATA(text, size);
    return expect(parser, quote);
}

/* Turns text into its one character. */
static bool to_char(struct wit_value *value)
{
    uint32_t character = 0;
    bool is_one = value->size && text_decode(value->data, value->size, &character) == value->size;
    if (is_one)
        *value = WIT_NUMBER(character);
    return is_one;
}

static tapvm_error *parse(struct parser *parser, const struct component_type *type,
                          struct wit_value *value);

/* Lays out an element of a list's `data`. */
static void pack(const struct component_type *type, const struct wit_value *value, uint8_t *to)
{
    if (type->kind < COMPONENT_STRING)
        memcpy(to, &value->number, type->size);
    for (size_t i = 0; type->kind == COMPONENT_FIXED_LIST && i < type->length; i++)
        pack(type->element, &value->items[i], to + i * type->element->size);
    for (size_t i = 0; i < type->member_count; i++)
        pack(type->members[i].type, &value->items[i], to + type->members[i].offset);
}

static tapvm_error *keep_list(struct parser *parser, const struct component_type *type,
                              const struct wit_value *items, size_t count, struct wit_value *value)
{
    if (type->kind == COMPONENT_FIXED_LIST && count != type->length)
        return usage_error("the list must have %u elements, and not %zu", type->length, count);
    bool is_packed = type->kind == COMPONENT_LIST && type->element->is_plain;
    size_t size = is_packed ? type->element->size : sizeof *items;
    uint8_t *kept = scratch_take(parser->scratch, count * size);
    if (!kept)
        return error_out_of_memory();
    for (size_t i = 0; i < count; i++)
        if (is_packed)
            pack(type->element, &items[i], kept + i * size);
        else
            memcpy(kept + i * size, &items[i], size);
    *value = WIT_DATA(kept, count);
    return NULL;
}

static tapvm_error *parse_list(struct parser *parser, const struct component_type *type,
                               struct wit_value *value)
{
    ARRAY(struct wit_value) items = {0};
    tapvm_error *error = expect(parser, '[');
    while (!error && !accept(parser, ']')) {
        struct wit_value item = {0};
        error = parse(parser, type->element, &item) ?: end_item(parser, ']');
        if (!error && !ARRAY_PUSH(&items, item))
            error = error_out_of_memory();
    }
    if (!error)
        error = keep_list(parser, type, items.items, items.count, value);
    free(items.items);
    return error;
}

static tapvm_error *parse_tuple(struct parser *parser, const struct component_type *type,
                                struct wit_value *items)
{
    tapvm_error *error = expect(parser, '(');
    for (uint32_t i = 0; !error && i < type->member_count; i++)
        error = parse(parser, type->members[i].type, &items[i]) ?: end_item(parser, ')');
    return error ? error : expect(parser, ')');
}

/* Its fields may come in any order, and one that is an option may be left out. */
static tapvm_error *parse_record(struct parser *parser, const struct component_type *type,
                                 struct wit_value *items)
{
    bool *is_given = scratch_take(parser->scratch, type->member_count);
    if (!is_given)
        return error_out_of_memory();
    memset(is_given, 0, type->member_count);
    tapvm_error *error = expect(parser, '{');
    while (!error && !accept(parser, '}')) {
        uint32_t i;
        error = parse_member(parser, type, &i) ?: expect(parser, ':');
        if (error)
            return error;
        if (is_given[i])
            return usage_error("the field '%s' is given twice", type->members[i].name);
        is_given[i] = true;
        error = parse(parser, type->members[i].type, &items[i]) ?: end_item(parser, '}');
    }
    for (uint32_t i = 0; !error && i < type->member_count; i++)
        if (!is_given[i] && type->members[i].type->kind == COMPONENT_OPTION)
            items[i] = WIT_NONE;
        else if (!is_given[i])
            error = usage_error("the field '%s' is missing", type->members[i].name);
    return error;
}

static tapvm_error *parse_fields(struct parser *parser, const struct component_type *type,
                                 struct wit_value *value)
{
    struct wit_value *items = scratch_take(parser->scratch, type->member_count * sizeof *items);
    *value = WIT_LIST(items, type->member_count);
    if (!items)
        return error_out_of_memory();
    return type->kind == COMPONENT_RECORD ? parse_record(parser, type, items)
                                          : parse_tuple(parser, type, items);
}

static tapvm_error *parse_case(struct parser *parser, const struct component_type *type,
                               struct wit_value *value)
{
    *value = WIT_ENUM(0);
    tapvm_error *error = parse_member(parser, type, &value->tag);
    if (error || !type->members[value->tag].type)
        return error;
    struct wit_value *payload = scratch_take(parser->scratch, sizeof *payload);
    value->payload = payload;
    if (!payload)
        return error_out_of_memory();
    return expect(parser, '(')
               ?: parse(parser, type->members[value->tag].type, payload) ?: expect(parser, ')');
}

static tapvm_error *parse_flags(struct parser *parser, const struct component_type *type,
                                struct wit_value *value)
{
    *value = WIT_NUMBER(0);
    tapvm_error *error = expect(parser, '{');
    while (!error && !accept(parser, '}')) {
        uint32_t bit;
        error = parse_member(parser, type, &bit) ?: end_item(parser, '}');
        value->number |= UINT64_C(1) << bit;
    }
    return error;
}

static tapvm_error *parse(struct parser *parser, const struct component_type *type,
                          struct wit_value *value)
{
    switch (type->kind) {
    case COMPONENT_BOOL:
        return parse_bool(parser, value);
    case COMPONENT_CHAR:
        return parse_quoted(parser, '\'', value)
                   ?: (to_char(value) ? NULL : usage_error("a char is one character"));
    case COMPONENT_STRING:
        return parse_quoted(parser, '"', value);
    case COMPONENT_LIST:
    case COMPONENT_FIXED_LIST:
        return parse_list(parser, type, value);
    case COMPONENT_RECORD:
    case COMPONENT_TUPLE:
        return parse_fields(parser, type, value);
    case COMPONENT_VARIANT:
    case COMPONENT_ENUM:
    case COMPONENT_OPTION:
    case COMPONENT_RESULT:
        return parse_case(parser, type, value);
    case COMPONENT_FLAGS:
        return parse_flags(parser, type, value);
    default:
        return parse_number(parser, type, value);
    }
}

tapvm_error *wave_parse(const char *text, const struct component_type *type,
                        struct scratch *scratch, struct wit_value *value)
{
    *value = wit_string(text);
    if (!text_is_utf8(text, value->size))
        return usage_error("'%s' is not UTF-8", text);
    if (type->kind == COMPONENT_STRING || (type->kind == COMPONENT_CHAR && to_char(value)))
        return NULL;
    struct parser parser = {.at = text, .scratch = scratch};
    tapvm_error *error = parse(&parser, type, value);
    return error || accept(&parser, '\0') ? error : expected(&parser, "nothing more");
}
