/*
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/Explainer.md#import-and-export-definitions
 * The checks take C strings: an interned name ends with a NUL, and one with another is refused.
 */
#include "vm/decode/component/extern_names.h"

#include "vm/decode/component/core_items.h"
#include "vm/decode/item_list.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

#define NAME_WITH_ATTRIBUTES 2

enum attribute {
    ATTRIBUTE_IMPLEMENTS,
    ATTRIBUTE_VERSION_SUFFIX,
    ATTRIBUTE_EXTERNAL_ID,
};

struct named_resource {
    const void *name;
    const struct component_type *type;
};

/* These move past what they are named for. After false, `at` may be anywhere in the text. */

static bool skip_text(const char **at, const char *text)
{
    bool is_there = strncmp(*at, text, strlen(text)) == 0;
    *at += is_there ? strlen(text) : 0;
    return is_there;
}

/* Words with hyphens between, each in one case. */
static bool skip_label(const char **at, bool allows_upper_case)
{
    if (**at >= '0' && **at <= '9')
        return false;
    do {
        size_t size =
            MAX(strspn(*at, LOWER DIGITS), allows_upper_case ? strspn(*at, UPPER DIGITS) : 0);
        if (!size)
            return false;
        *at += size;
    } while (skip_text(at, "-"));
    return true;
}

static bool skip_number(const char **at)
{
    size_t size = strspn(*at, DIGITS);
    bool is_valid = size == 1 || (size && **at != '0');
    *at += size;
    return is_valid;
}

static bool skip_identifiers(const char **at, bool allows_leading_zeros)
{
    do {
        size_t size = strspn(*at, LOWER UPPER DIGITS "-");
        if (!size ||
            (!allows_leading_zeros && size > 1 && **at == '0' && strspn(*at, DIGITS) == size))
            return false;
        *at += size;
    } while (skip_text(at, "."));
    return true;
}

/* https://semver.org */
static bool skip_version(const char **at)
{
    for (int part = 0; part < 3; part++)
        if ((part && !skip_text(at, ".")) || !skip_number(at))
            return false;
    return (!skip_text(at, "-") || skip_identifiers(at, false)) &&
           (!skip_text(at, "+") || skip_identifiers(at, true));
}

static bool is_interface_name(struct wasm_bytes name)
{
    const char *at = (const char *)name.data;
    return skip_label(&at, false) && skip_text(&at, ":") && skip_label(&at, false) &&
           skip_text(&at, "/") && skip_label(&at, true) &&
           (!skip_text(&at, "@") || skip_version(&at)) && at == (const char *)name.data + name.size;
}

static bool take_label(const char **at, struct wasm_bytes *label)
{
    const char *start = *at;
    bool is_valid = skip_label(at, true);
    *label = (struct wasm_bytes){(const uint8_t *)start, (uint32_t)(*at - start)};
    return is_valid;
}

static bool parse_plain_name(struct extern_name *name)
{
    const char *at = (const char *)name->text.data, *end = at + name->text.size;
    name->form = skip_text(&at, "[constructor]") ? NAME_CONSTRUCTOR
                 : skip_text(&at, "[method]")    ? NAME_METHOD
                 : skip_text(&at, "[static]")    ? NAME_STATIC
                                                 : NAME_LABEL;
    return take_label(&at, &name->resource) &&
           (name->form < NAME_METHOD ||
            (skip_text(&at, ".") && take_label(&at, &name->function))) &&
           at == end;
}

static struct quoted quote(struct wasm_bytes name)
{
    return quote_name(name.data, name.size);
}

static struct component_member member_named(struct wasm_bytes name)
{
    return (struct component_member){.name = (const char *)name.data, .name_size = name.size};
}

static void take_name(struct component_decoder *decoder, struct member_list *list, const char *what,
                      const struct component_member *member, const void *key, size_t key_size)
{
    size_t known = list->taken.count;
    if (decoder_set_add(decoder, &list->taken, key, key_size, key_size) &&
        list->taken.count == known)
        fail_invalid(decoder, "the %s name %s conflicts with an earlier one", what,
                     quote_member(member).text);
}

/* Names that differ only in case conflict, since bindings could not keep them apart. */
static void take_caseless(struct component_decoder *decoder, struct member_list *list,
                          const char *what, const struct component_member *member,
                          struct extern_name name)
{
    const uint8_t *from = name.form >= NAME_METHOD ? name.resource.data : name.text.data;
    size_t size = (size_t)(name.text.data + name.text.size - from);
    uint8_t *key = has_failed(decoder) ? NULL : allocate(&decoder->reader, size, 1);
    if (!key)
        return;
    for (size_t i = 0; i < size; i++)
        key[i] = from[i] >= 'A' && from[i] <= 'Z' ? from[i] - 'A' + 'a' : from[i];
    /* A method that is named like its resource would clash with the constructor. */
    uint32_t half = name.resource.size;
    if (name.form >= NAME_METHOD && name.function.size == half &&
        !memcmp(key, key + half + 1, half))
        size = half;
    take_name(decoder, list, what, member, key, size);
    free(key);
}

void add_distinct(struct component_decoder *decoder, struct member_list *list, const char *what,
                  struct wasm_bytes name, enum component_sort sort,
                  const struct component_type *type)
{
    struct component_member member = member_named(name);
    member.sort = sort;
    member.type = type;
    take_name(decoder, list, what, &member, (const void *)&member.name, sizeof(member.name));
    (void)DECODER_PUSH(decoder, &list->members, member);
}

struct component_member read_label(struct component_decoder *decoder, struct member_list *list,
                                   const char *what)
{
    struct extern_name name = {.text = read_interned_name(decoder)};
    if (!parse_plain_name(&name) || name.form != NAME_LABEL)
        fail_invalid(decoder, "the %s name %s is not in kebab case", what, quote(name.text).text);
    struct component_member member = member_named(name.text);
    take_caseless(decoder, list, what, &member, name);
    return member;
}

static void read_attributes(struct component_decoder *decoder, struct extern_name *name)
{
    unsigned seen = 0;
    uint32_t count = read_count(&decoder->reader, WASM_MAX_ITEMS, "attributes");
    for (uint32_t i = 0; i < count && !has_failed(decoder); i++) {
        uint8_t code = read_byte(&decoder->reader);
        if (code > ATTRIBUTE_EXTERNAL_ID) {
            fail_at_code(decoder, "attribute", code);
            return;
        }
        struct wasm_bytes value = read_interned_name(decoder);
        if (seen & 1U << code)
            fail_invalid(decoder, "%s has an attribute twice", quote(name->text).text);
        else if (code == ATTRIBUTE_VERSION_SUFFIX)
            fail_as_proposed(decoder, "canonical interface names");
        else if (code == ATTRIBUTE_IMPLEMENTS && !is_interface_name(value))
            fail_invalid(decoder, "%s implements %s, which is not an interface's name",
                         quote(name->text).text, quote(value).text);
        seen |= 1U << code;
    }
    name->implements_interface = seen & 1U << ATTRIBUTE_IMPLEMENTS;
}

struct extern_name read_extern_name(struct component_decoder *decoder)
{
    uint8_t code = read_byte(&decoder->reader);
    if (code > NAME_WITH_ATTRIBUTES)
        fail_at_code(decoder, "kind of name", code);
    struct extern_name name = {.text = read_interned_name(decoder), .form = NAME_INTERFACE};
    if (code == NAME_WITH_ATTRIBUTES)
        read_attributes(decoder, &name);
    if (!memchr(name.text.data, ':', name.text.size)) {
        if (!parse_plain_name(&name))
            fail_invalid(decoder, "the name %s is not in kebab case", quote(name.text).text);
    } else if (!is_interface_name(name.text)) {
        fail_invalid(decoder, "the name %s is not like `wasi:io/poll` or `wasi:io/poll@0.2.0`",
                     quote(name.text).text);
    }
    return name;
}

static const char *resource_function_problem(enum name_form form, const struct component_type *type,
                                             const struct component_type *resource)
{
    if (form == NAME_CONSTRUCTOR) {
        const struct component_type *made = type->element;
        if (made && made->kind == COMPONENT_RESULT)
            made = made->members[0].type;
        if (!made || made->kind != COMPONENT_OWN || made->element != resource)
            return "must return its resource, or a result of it";
    } else if (form == NAME_METHOD) {
        const struct component_member *self = type->members;
        if (!type->member_count || strcmp(self->name, "self") != 0 ||
            self->type->kind != COMPONENT_BORROW || self->type->element != resource)
            return "must first take `self`, a borrow of its resource";
    }
    return NULL;
}

static const char *name_problem(struct component_decoder *decoder, const struct member_list *list,
                                const struct extern_name *name, enum component_sort sort,
                                const struct component_type *type)
{
    if (name->implements_interface && (sort != SORT_INSTANCE || name->form != NAME_LABEL))
        return "implements an interface, so it must be an instance with a plain name";
    if (name->form < NAME_CONSTRUCTOR)
        return NULL;
    if (sort != SORT_FUNCTION)
        return "must be a function";
    const void *key = intern_name(decoder, name->resource).data;
    const struct named_resource *resource =
        set_find(&list->resources, (const void *)&key, sizeof(key));
    return resource ? resource_function_problem(name->form, type, resource->type)
                    : "must follow a resource of that name";
}

void add_extern(struct component_decoder *decoder, struct member_list *list, const char *what,
                const struct extern_name *name, enum component_sort sort,
                const struct component_type *type)
{
    if (has_failed(decoder))
        return;
    const char *problem = sort < SORT_MODULE ? "is a core item, and of those only a module may be"
                                             : name_problem(decoder, list, name, sort, type);
    if (problem)
        fail_invalid(decoder, "the %s %s %s", what, quote(name->text).text, problem);
    struct component_member member = member_named(name->text);
    member.sort = sort;
    member.type = type;
    take_caseless(decoder, list, what, &member, *name);
    (void)DECODER_PUSH(decoder, &list->members, member);
}

void name_resource(struct component_decoder *decoder, struct member_list *list,
                   const struct component_type *resource)
{
    struct named_resource *named = decoder_set_add(
        decoder, &list->resources, (const void *)&resource->name, sizeof(void *), sizeof(*named));
    if (named)
        named->type = resource;
}
