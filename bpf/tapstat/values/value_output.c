/* Text is printed from the JSON of a value, so that the two cannot disagree. */
#include "bpf/tapstat/values/value_output.h"

#include "probes/base/json.h"
#include "probes/base/text.h"

#include <inttypes.h>
#include <math.h>

#define CUT_MARK "..."

static bool is_within(size_t offset, size_t bytes, size_t size)
{
    return offset <= size && bytes <= size - offset;
}

const struct tapvm_usdt_capture *capture_check(const void *bytes, size_t size)
{
    const struct tapvm_usdt_capture *capture = bytes;
    if (size < sizeof *capture || capture->size > size ||
        (capture->values_offset | capture->places_offset) % sizeof(uint64_t) != 0 ||
        capture->place_count > TAPVM_USDT_MAX_PLACES ||
        !is_within(capture->values_offset,
                   capture->value_count * sizeof(struct tapvm_usdt_captured), capture->size) ||
        !is_within(capture->places_offset, capture->place_count * sizeof(struct tapvm_usdt_place),
                   capture->size))
        return NULL;
    for (size_t i = 0; i < capture->value_count; i++) {
        const struct tapvm_usdt_captured *value = &captured_values(capture)[i];
        if (value->length > TAPVM_USDT_MAX_TEXT ||
            !is_within(value->offset, value->length, capture->size))
            return NULL;
    }
    return capture;
}

static json_t *text_json(const char *bytes, size_t size, bool is_cut)
{
    /* The cut may have fallen inside a character. */
    for (size_t torn = 1; is_cut && torn < 4 && torn < size && !text_is_utf8(bytes, size); torn++)
        if (text_is_utf8(bytes, size - torn))
            size -= torn;
    char *text = text_printable(bytes, size);
    json_t *json = !text ? NULL : is_cut ? json_sprintf("%s" CUT_MARK, text) : json_string(text);
    free(text);
    return json;
}

static json_t *hex_json(const char *bytes, size_t size, bool is_cut)
{
    char digits[2 * TAPVM_USDT_MAX_TEXT + 1] = "";
    for (size_t i = 0; i < size; i++)
        sprintf(digits + 2 * i, "%02x", (unsigned char)bytes[i]);
    return json_sprintf("%s%s", digits, is_cut ? CUT_MARK : "");
}

static json_t *float_json(const struct tapvm_usdt_captured *value)
{
    tapvm_value number = {.type = TAPVM_F64, .i64 = (int64_t)value->bits};
    if (value->kind == TAPVM_USDT_F32)
        number = (tapvm_value){.type = TAPVM_F32, .f32 = (float)number.f64};
    char text[VALUE_TEXT_SIZE];
    double shortest = strtod(value_text(&number, text), NULL);
    return isfinite(shortest) ? json_real(shortest) : json_string(text);
}

json_t *captured_json(const struct tapvm_usdt_capture *capture,
                      const struct tapvm_usdt_captured *value)
{
    const char *bytes = (const char *)capture + value->offset;
    switch (value->kind) {
    case TAPVM_USDT_I32:
    case TAPVM_USDT_SIGNED:
        return json_integer((json_int_t)value->bits);
    case TAPVM_USDT_UNSIGNED:
        return value->bits <= INT64_MAX ? json_integer((json_int_t)value->bits)
                                        : json_sprintf("%llu", value->bits);
    case TAPVM_USDT_F32:
    case TAPVM_USDT_F64:
        return float_json(value);
    case TAPVM_USDT_TEXT:
        return text_json(bytes, value->length, value->is_cut);
    case TAPVM_USDT_BYTES:
        return hex_json(bytes, value->length, value->is_cut);
    default:
        return json_null();
    }
}

static struct value_label label_of(const struct value_plan *plan,
                                   const struct tapvm_usdt_captured *value)
{
    if (value->label >= plan->labels.count)
        return (struct value_label){0};
    struct value_label label = plan->labels.items[value->label];
    return label.hides_null && value->kind == TAPVM_USDT_NULL ? (struct value_label){0} : label;
}

/* Gives the values of a capture their names, in order. */
struct namer {
    const struct value_plan *plan;
    const struct tapvm_usdt_capture *capture;
    const char *parameters, *end; /* the names that the VM gave, and that are left */
    char name[TAPVM_USDT_MAX_TEXT];
};

/* NULL if the value is not shown. It lasts until the next call. */
static const char *next_name(struct namer *namer, const struct tapvm_usdt_captured *value)
{
    struct value_label label = label_of(namer->plan, value);
    if (label.is_parameter_names && value->kind == TAPVM_USDT_TEXT) {
        namer->parameters = (const char *)namer->capture + value->offset;
        namer->end = namer->parameters + value->length;
        return NULL;
    }
    const char *start = namer->parameters;
    const char *space = start ? memchr(start, ' ', (size_t)(namer->end - start)) : NULL;
    /* There are more names than values only past the most that `args` shows. */
    if (!space || (label.name && strncmp(label.name, "arg", strlen("arg")) != 0)) {
        namer->parameters = NULL;
        return label.name;
    }
    namer->parameters = space + 1;
    text_underscored(namer->name, start, (size_t)(space - start));
    return label.name ? namer->name : NULL;
}

static json_t *decoded_json(const struct value_plan *plan, const struct tapvm_usdt_capture *capture,
                            const struct tapvm_usdt_captured *value)
{
    struct value_label label = label_of(plan, value);
    return label.decode && value->kind != TAPVM_USDT_NULL
               ? label.decode(label.context, capture, value)
               : captured_json(capture, value);
}

/* In a group the key is alone. Anywhere else it follows the conditions' values. */
static const struct tapvm_usdt_captured *key_of(const struct value_plan *plan,
                                                const struct tapvm_usdt_capture *capture)
{
    size_t index = capture->value_count == 1 ? 0 : plan->conditions.count;
    return plan->key && index < capture->value_count ? &captured_values(capture)[index] : NULL;
}

json_t *with_values(json_t *object, const struct value_plan *plan,
                    const struct tapvm_usdt_capture *capture)
{
    const struct tapvm_usdt_captured *key = key_of(plan, capture);
    if (key)
        object = with_members(object, json_pack("{so}", "key", decoded_json(plan, capture, key)));
    json_t *values = json_object(), *cut = json_array();
    if (key && key->is_cut)
        cut = with_item(cut, json_string(plan->key->text));
    struct namer namer = {.plan = plan, .capture = capture};
    for (size_t i = 0; i < capture->value_count; i++) {
        const struct tapvm_usdt_captured *value = &captured_values(capture)[i];
        const char *name = next_name(&namer, value);
        if (!name)
            continue;
        values = with_members(values, json_pack("{so}", name, decoded_json(plan, capture, value)));
        if (value->is_cut && !(key && key->is_cut && strcmp(name, plan->key->text) == 0))
            cut = with_item(cut, json_string(name));
    }
    if (plan->shown.count)
        object = with_members(object, json_pack("{sO}", "values", values));
    if (!cut || json_array_size(cut))
        object = with_members(object, json_pack("{sO}", "cut", cut));
    json_decref(values);
    json_decref(cut);
    return object;
}

/* The mark of a cut stands outside the quotes, where no guest can put it. */
static void print_quoted(const char *text, bool is_cut, FILE *file)
{
    size_t size = strlen(text), mark = strlen(CUT_MARK);
    if (is_cut && size >= mark && strcmp(text + size - mark, CUT_MARK) == 0)
        size -= mark;
    fputc('"', file);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"' || (text[i] == '\\' && text[i + 1] != 'x'))
            fputc_unlocked('\\', file);
        fputc_unlocked(text[i], file);
    }
    fputs(is_cut ? "\"" CUT_MARK : "\"", file);
}

static void print_value(const char *name, const struct value_plan *plan,
                        const struct tapvm_usdt_capture *capture,
                        const struct tapvm_usdt_captured *value, FILE *file)
{
    json_t *json = decoded_json(plan, capture, value);
    char text[VALUE_TEXT_SIZE];
    fprintf(file, "  %s=", name);
    if (json_is_string(json) && value->kind == TAPVM_USDT_TEXT)
        print_quoted(json_string_value(json), value->is_cut, file);
    else if (json_is_string(json))
        fputs(json_string_value(json), file);
    else if (json_is_real(json))
        fputs(value_text(&(tapvm_value){.type = TAPVM_F64, .f64 = json_real_value(json)}, text),
              file);
    else
        json_dumpf(json, file, JSON_ENCODE_ANY);
    json_decref(json);
}

void values_print(const struct value_plan *plan, const struct tapvm_usdt_capture *capture,
                  FILE *file)
{
    const struct tapvm_usdt_captured *key = key_of(plan, capture);
    if (key)
        print_value(plan->key->text, plan, capture, key, file);
    struct namer namer = {.plan = plan, .capture = capture};
    for (size_t i = 0; i < capture->value_count; i++) {
        const struct tapvm_usdt_captured *value = &captured_values(capture)[i];
        const char *name = next_name(&namer, value);
        if (name && !(key && strcmp(name, plan->key->text) == 0))
            print_value(name, plan, capture, value, file);
    }
}
