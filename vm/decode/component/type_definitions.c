/* https://github.com/WebAssembly/component-model/blob/main/design/mvp/Binary.md#type-definitions */
#include "vm/decode/component/type_definitions.h"

#include "vm/decode/component/core_items.h"
#include "vm/decode/component/extern_definitions.h"
#include "vm/decode/component/extern_names.h"
#include "vm/decode/component/type_layout.h"
#include "vm/decode/item_list.h"
#include "vm/module/encoding.h"

#define MOST_FLAGS 32

enum type_code {
    CODE_RESOURCE = 0x3f,
    CODE_FUNCTION = 0x40,
    CODE_COMPONENT = 0x41,
    CODE_INSTANCE = 0x42,
    CODE_ASYNC_FUNCTION = 0x43,
    CODE_MAP = 0x63,
    CODE_ERROR_CONTEXT = 0x64,
    CODE_FUTURE = 0x65,
    CODE_STREAM = 0x66,
    CODE_FIXED_LIST = 0x67,
    CODE_BORROW = 0x68,
    CODE_OWN = 0x69,
    CODE_RESULT = 0x6a,
    CODE_OPTION = 0x6b,
    CODE_ENUM = 0x6d,
    CODE_FLAGS = 0x6e,
    CODE_TUPLE = 0x6f,
    CODE_LIST = 0x70,
    CODE_VARIANT = 0x71,
    CODE_RECORD = 0x72,
    CODE_STRING = 0x73, /* the primitives count down from bool to here */
    CODE_BOOL = 0x7f,
};

enum declaration {
    DECLARE_CORE_TYPE,
    DECLARE_TYPE,
    DECLARE_ALIAS,
    DECLARE_IMPORT,
    DECLARE_EXPORT,
};

/* Names are compared by address, so each has one. */
static const char no_name[] = "", none[] = "none", some[] = "some", ok[] = "ok", err[] = "err";

static const struct component_type *primitive_of(struct component_decoder *decoder, uint8_t code)
{
    if (code >= CODE_STRING && code <= CODE_BOOL)
        return primitive_type(CODE_BOOL - code);
    if (code == CODE_ERROR_CONTEXT)
        fail_as_asynchronous(decoder, "error contexts");
    else
        fail_at_code(decoder, "type", code);
    return harmless_type();
}

static const struct component_type *read_value(struct component_decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    if (reader_left(reader) && (*reader->at & (LEB_MORE | LEB_SIGN)) == LEB_SIGN)
        return primitive_of(decoder, read_byte(reader));
    int64_t index = read_signed(reader, 33);
    const struct scope *scope = decoder->scope;
    if (index < 0 || (uint64_t)index >= scope->spaces[SORT_TYPE].count)
        fail_invalid(decoder, "unknown type %lld", (long long)index);
    else if (!is_value_type(scope->spaces[SORT_TYPE].items[index].type))
        fail_invalid(decoder, "type mismatch: type %lld is not that of a value", (long long)index);
    else
        return scope->spaces[SORT_TYPE].items[index].type;
    return harmless_type();
}

static const struct component_type *read_optional_value(struct component_decoder *decoder)
{
    return read_presence(decoder) ? read_value(decoder) : NULL;
}

const struct component_type *read_resource_index(struct component_decoder *decoder)
{
    const struct component_type *type = read_entry(decoder, SORT_TYPE).type;
    if (type->kind != COMPONENT_RESOURCE)
        fail_invalid(decoder, "type mismatch: this type is not a resource");
    return type;
}

static void read_members(struct component_decoder *decoder, enum component_type_kind kind,
                         const char *what, struct member_list *list)
{
    uint32_t count = read_count(&decoder->reader, WASM_MAX_ITEMS, "members");
    if (!count && kind != COMPONENT_FUNCTION)
        fail_invalid(decoder, "this type needs at least one %s", what);
    else if (kind == COMPONENT_FLAGS && count > MOST_FLAGS)
        fail_invalid(decoder, "more than %u flags", MOST_FLAGS);
    for (uint32_t i = 0; i < count && !has_failed(decoder); i++) {
        struct component_member member = {.name = no_name};
        if (kind != COMPONENT_TUPLE)
            member = read_label(decoder, list, what);
        if (kind == COMPONENT_VARIANT) {
            member.type = read_optional_value(decoder);
            read_zero(decoder, "end of a case");
        } else if (kind != COMPONENT_ENUM && kind != COMPONENT_FLAGS) {
            member.type = read_value(decoder);
        }
        (void)DECODER_PUSH(decoder, &list->members, member);
    }
}

static const struct component_type *read_result(struct component_decoder *decoder)
{
    bool has_none = read_presence(decoder);
    if (has_none) {
        read_zero(decoder, "count of named results");
        return NULL;
    }
    const struct component_type *result = read_value(decoder);
    if (result->has_borrows)
        fail_invalid(decoder, "a function cannot return a borrow");
    return result;
}

static const struct component_type *read_listed(struct component_decoder *decoder,
                                                enum component_type_kind kind, const char *what)
{
    struct member_list list = {0};
    struct component_type draft = {.kind = kind};
    read_members(decoder, kind, what, &list);
    if (kind == COMPONENT_FUNCTION)
        draft.element = read_result(decoder);
    const struct component_type *type = make_type_of(decoder, draft, &list);
    member_list_free(&list);
    return type;
}

static const struct component_type *read_pair(struct component_decoder *decoder,
                                              enum component_type_kind kind, const char *first_name,
                                              const char *second_name)
{
    struct component_member members[] = {
        {.name = first_name, .name_size = (uint32_t)strlen(first_name)},
        {.name = second_name, .name_size = (uint32_t)strlen(second_name)},
    };
    for (size_t i = kind == COMPONENT_OPTION; i < COUNT_OF(members); i++)
        members[i].type =
            kind == COMPONENT_RESULT ? read_optional_value(decoder) : read_value(decoder);
    return make_type(decoder, (struct component_type){.kind = kind,
                                                      .members = members,
                                                      .member_count = COUNT_OF(members),
                                                      .is_map = kind == COMPONENT_TUPLE});
}

static const struct component_type *read_map(struct component_decoder *decoder)
{
    const struct component_type *pair = read_pair(decoder, COMPONENT_TUPLE, no_name, no_name);
    enum component_type_kind key =
        has_failed(decoder) ? COMPONENT_BOOL : pair->members[0].type->kind;
    if (key > COMPONENT_STRING || key == COMPONENT_F32 || key == COMPONENT_F64)
        fail_invalid(decoder, "a map's key must be a bool, an integer, a char or a string");
    return make_type(
        decoder, (struct component_type){.kind = COMPONENT_LIST, .element = pair, .is_map = true});
}

static const struct component_type *read_list(struct component_decoder *decoder,
                                              enum component_type_kind kind)
{
    struct component_type draft = {.kind = kind, .element = read_value(decoder)};
    if (kind == COMPONENT_FIXED_LIST && !(draft.length = read_u32(&decoder->reader)))
        fail_invalid(decoder, "a list of fixed length needs at least one element");
    return make_type(decoder, draft);
}

static void read_declaration(struct component_decoder *decoder)
{
    uint8_t code = read_byte(&decoder->reader);
    if (code == DECLARE_CORE_TYPE)
        read_core_type(decoder);
    else if (code == DECLARE_TYPE)
        read_type_definition(decoder);
    else if (code == DECLARE_ALIAS)
        read_alias(decoder);
    else if (code == DECLARE_IMPORT && decoder->scope->kind == SCOPE_COMPONENT_TYPE)
        read_import(decoder);
    else if (code == DECLARE_EXPORT)
        read_export_declaration(decoder);
    else
        fail_at_code(decoder, "declaration", code);
}

static const struct component_type *read_declarations(struct component_decoder *decoder,
                                                      enum scope_kind kind)
{
    struct scope scope;
    enter_scope(decoder, &scope, kind);
    uint32_t count = read_count(&decoder->reader, WASM_MAX_ITEMS, "declarations");
    for (uint32_t i = 0; i < count && !has_failed(decoder); i++)
        read_declaration(decoder);
    const struct component_type *type = type_of_scope(decoder);
    leave_scope(decoder);
    return type;
}

static const struct component_type *read_resource(struct component_decoder *decoder)
{
    static const wasm_type representation = TAPVM_I32;
    if (decoder->scope->kind != SCOPE_COMPONENT)
        fail_invalid(decoder, "a resource can be defined only in a component, and not in a type");
    if (read_value_type(&decoder->reader, &decoder->scope->core) != representation)
        fail_invalid(decoder, "a resource must be represented by an i32");
    struct definition resource = {.kind = DEFINE_RESOURCE, .sort = SORT_TYPE, .index = NO_STEP};
    if (read_presence(decoder)) {
        struct space_entry destructor = read_entry(decoder, SORT_CORE_FUNCTION);
        struct wasm_signature signature = {.parameters = &representation, .parameter_count = 1};
        expect_core_signature(decoder, "a destructor", destructor.type, &signature);
        resource.index = destructor.definition;
    }
    uint32_t number = new_resources(decoder, 1, RESOURCE_DEFINED);
    resource.type =
        make_type(decoder, (struct component_type){.kind = COMPONENT_RESOURCE, .resource = number});
    record_definition(decoder, resource);
    return resource.type;
}

static const struct component_type *read_defined(struct component_decoder *decoder)
{
    uint8_t code = read_byte(&decoder->reader);
    switch (code) {
    case CODE_RECORD:
        return read_listed(decoder, COMPONENT_RECORD, "field");
    case CODE_TUPLE:
        return read_listed(decoder, COMPONENT_TUPLE, "field");
    case CODE_VARIANT:
        return read_listed(decoder, COMPONENT_VARIANT, "case");
    case CODE_ENUM:
        return read_listed(decoder, COMPONENT_ENUM, "case");
    case CODE_FLAGS:
        return read_listed(decoder, COMPONENT_FLAGS, "flag");
    case CODE_FUNCTION:
        return read_listed(decoder, COMPONENT_FUNCTION, "parameter");
    case CODE_OPTION:
        return read_pair(decoder, COMPONENT_OPTION, none, some);
    case CODE_RESULT:
        return read_pair(decoder, COMPONENT_RESULT, ok, err);
    case CODE_LIST:
        return read_list(decoder, COMPONENT_LIST);
    case CODE_FIXED_LIST:
        return read_list(decoder, COMPONENT_FIXED_LIST);
    case CODE_MAP:
        return read_map(decoder);
    case CODE_OWN:
    case CODE_BORROW:
        return make_type(decoder, (struct component_type){
                                      .kind = code == CODE_OWN ? COMPONENT_OWN : COMPONENT_BORROW,
                                      .element = read_resource_index(decoder)});
    case CODE_RESOURCE:
        return read_resource(decoder);
    case CODE_COMPONENT:
        return read_declarations(decoder, SCOPE_COMPONENT_TYPE);
    case CODE_INSTANCE:
        return read_declarations(decoder, SCOPE_INSTANCE_TYPE);
    case CODE_ASYNC_FUNCTION:
    case CODE_STREAM:
    case CODE_FUTURE:
        fail_as_asynchronous(decoder, code == CODE_STREAM   ? "streams"
                                      : code == CODE_FUTURE ? "futures"
                                                            : "async functions");
        return harmless_type();
    default:
        return primitive_of(decoder, code);
    }
}

void read_type_definition(struct component_decoder *decoder)
{
    add_entry(decoder, SORT_TYPE, (struct space_entry){.type = read_defined(decoder)});
}
