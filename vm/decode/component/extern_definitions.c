/* https://github.com/WebAssembly/component-model/blob/main/design/mvp/Binary.md */
#include "vm/decode/component/extern_definitions.h"

#include "vm/decode/component/core_items.h"
#include "vm/decode/component/extern_names.h"
#include "vm/decode/component/type_layout.h"
#include "vm/decode/component/type_matching.h"

enum alias_target {
    ALIAS_EXPORT,
    ALIAS_CORE_EXPORT,
    ALIAS_OUTER,
};

static const struct component_type *read_type_of_kind(struct component_decoder *decoder,
                                                      enum component_sort sort,
                                                      enum component_type_kind kind)
{
    const struct component_type *type =
        read_entry(decoder, sort == SORT_MODULE ? SORT_CORE_TYPE : SORT_TYPE).type;
    if (type->kind != kind)
        fail_invalid(decoder, "type mismatch: this is not the type of any %s", sort_name(sort));
    return type;
}

static const struct component_type *read_type_bound(struct component_decoder *decoder)
{
    bool is_new_resource = read_presence(decoder);
    if (!is_new_resource)
        return read_entry(decoder, SORT_TYPE).type;
    uint32_t resource = new_resources(decoder, 1, RESOURCE_ABSTRACT);
    return make_type(decoder,
                     (struct component_type){.kind = COMPONENT_RESOURCE, .resource = resource});
}

/* The resources that it leaves open are new ones. */
static const struct component_type *read_extern_type(struct component_decoder *decoder,
                                                     enum component_sort *sort)
{
    struct resource_range fresh;
    *sort = read_sort(decoder);
    switch (*sort) {
    case SORT_MODULE:
        return read_type_of_kind(decoder, *sort, COMPONENT_MODULE);
    case SORT_FUNCTION:
        return read_type_of_kind(decoder, *sort, COMPONENT_FUNCTION);
    case SORT_COMPONENT:
        return read_type_of_kind(decoder, *sort, COMPONENT_COMPONENT);
    case SORT_INSTANCE:
        return open_type(decoder, read_type_of_kind(decoder, *sort, COMPONENT_INSTANCE), &fresh);
    case SORT_TYPE:
        return read_type_bound(decoder);
    default:
        fail_as(decoder, TAPVM_ERROR_MALFORMED, "a %s cannot be imported or exported",
                sort_name(*sort));
        return harmless_type();
    }
}

/* An export may use the names that imports gave, but not the reverse. */
static bool is_visible(const struct scope *scope, const struct member_list *list,
                       const struct component_type *type)
{
    return set_find(&list->visible, (const void *)&type, sizeof(void *)) ||
           set_find(&scope->imports.visible, (const void *)&type, sizeof(void *));
}

static bool has_visible_parts(struct component_decoder *decoder, const struct member_list *list,
                              const struct component_type *type);

static bool can_be_named(struct component_decoder *decoder, const struct member_list *list,
                         const struct component_type *type)
{
    if (!spend_work(decoder, 1) || !type || !type->has_nominal_types)
        return true;
    return is_nominal(type) ? is_visible(decoder->scope, list, type)
                            : has_visible_parts(decoder, list, type);
}

static bool has_visible_parts(struct component_decoder *decoder, const struct member_list *list,
                              const struct component_type *type)
{
    for (uint32_t i = 0; i < type->member_count && !has_failed(decoder); i++)
        if (!can_be_named(decoder, list, type->members[i].type))
            return false;
    return can_be_named(decoder, list, type->element);
}

/*
 * Checks that an import or an export uses only types with names, and notes those that it names.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/Explainer.md#external-visibility-of-types
 */
static bool make_visible(struct component_decoder *decoder, struct member_list *list,
                         const struct component_type *type)
{
    /* A component's type was checked in its own scope. */
    if (!spend_work(decoder, 1) || !type->has_nominal_types || type->kind == COMPONENT_COMPONENT)
        return true;
    if (type->kind == COMPONENT_INSTANCE) {
        for (uint32_t i = 0; i < type->member_count && !has_failed(decoder); i++)
            if (!make_visible(decoder, list, type->members[i].type))
                return false;
        return true;
    }
    if (is_nominal(type))
        decoder_set_add(decoder, &list->visible, (const void *)&type, sizeof(void *),
                        sizeof(void *));
    return has_visible_parts(decoder, list, type);
}

/* Gives the type of the new index. That of a type is a copy, which alone has the name. */
static const struct component_type *
declare(struct component_decoder *decoder, struct member_list *list, const struct extern_name *name,
        enum component_sort sort, const struct component_type *type)
{
    const char *what = list == &decoder->scope->imports ? "import" : "export";
    if (sort == SORT_TYPE) {
        struct component_type named = *type;
        named.name = (const char *)name->text.data;
        type = copy_type(decoder, &named);
    }
    add_extern(decoder, list, what, name, sort, type);
    if (type->kind == COMPONENT_RESOURCE)
        name_resource(decoder, list, type);
    /* An instance's type may use the names of whichever scope it is put in. */
    if (decoder->scope->kind != SCOPE_INSTANCE_TYPE && !make_visible(decoder, list, type))
        fail_invalid(decoder,
                     "the %s %s uses a resource, record, variant, enum or flags that no earlier %s "
                     "names",
                     what, quote_name(name->text.data, name->text.size).text,
                     list == &decoder->scope->imports ? "import" : "import or export");
    return type;
}

void read_import(struct component_decoder *decoder)
{
    struct scope *scope = decoder->scope;
    struct extern_name name = read_extern_name(decoder);
    size_t first = decoder->origins.count;
    enum component_sort sort;
    const struct component_type *type = read_extern_type(decoder, &sort);
    for (size_t i = first; i < decoder->origins.count; i++)
        decoder->origins.items[i] = RESOURCE_IMPORTED;
    type = declare(decoder, &scope->imports, &name, sort, type);
    if (has_free_resource(decoder, type, scope->first_resource, true))
        fail_invalid(decoder, "the import %s uses a resource that exists only after instantiation",
                     quote_name(name.text.data, name.text.size).text);
    add_definition(
        decoder,
        (struct definition){.kind = DEFINE_IMPORT, .sort = sort, .type = type, .name = name.text});
}

void read_export_declaration(struct component_decoder *decoder)
{
    struct extern_name name = read_extern_name(decoder);
    enum component_sort sort;
    const struct component_type *type = read_extern_type(decoder, &sort);
    type = declare(decoder, &decoder->scope->exports, &name, sort, type);
    add_entry(decoder, sort, (struct space_entry){.type = type});
}

static const struct component_type *read_ascribed_type(struct component_decoder *decoder,
                                                       struct wasm_bytes name,
                                                       const struct component_member *actual)
{
    uint32_t first = (uint32_t)decoder->origins.count;
    struct component_member ascribed = {.name = (const char *)name.data, .name_size = name.size};
    ascribed.type = read_extern_type(decoder, &ascribed.sort);
    struct substitution found = {0};
    expect_match(decoder, "the export", actual, &ascribed, resources_since(decoder, first), &found);
    substitution_free(&found);
    return ascribed.type;
}

void read_export(struct component_decoder *decoder)
{
    struct member_list *exports = &decoder->scope->exports;
    struct extern_name name = read_extern_name(decoder);
    struct definition export = {.kind = DEFINE_EXPORT, .sort = read_sort(decoder)};
    export.source = read_entry(decoder, export.sort);
    struct component_member actual = {.sort = export.sort, .type = export.source.type};
    if (read_presence(decoder))
        actual.type = read_ascribed_type(decoder, name.text, &actual);
    export.type = declare(decoder, exports, &name, export.sort, actual.type);
    struct space_entry entry = add_definition(decoder, export);
    (void)DECODER_PUSH(decoder, &exports->entries, entry);
}

static void read_export_alias(struct component_decoder *decoder, enum component_sort sort,
                              enum component_sort instance_sort)
{
    struct definition alias = {
        .kind = DEFINE_EXPORT_ALIAS, .sort = sort, .source = read_entry(decoder, instance_sort)};
    alias.name = read_interned_name(decoder);
    const struct component_member *member = find_member(alias.source.type, alias.name.data);
    if (!member || member->sort != sort) {
        fail_invalid(decoder, "the instance exports no %s named %s", sort_name(sort),
                     quote_name(alias.name.data, alias.name.size).text);
        return;
    }
    alias.type = member->type;
    add_definition(decoder, alias);
}

static bool leaves_component(const struct scope *from, const struct scope *to)
{
    while (from != to && from->kind != SCOPE_COMPONENT)
        from = from->outer;
    return from != to;
}

static void read_outer_alias(struct component_decoder *decoder, enum component_sort sort)
{
    struct definition alias = {.kind = DEFINE_OUTER_ALIAS, .sort = sort};
    if (sort != SORT_CORE_TYPE && sort != SORT_TYPE && sort != SORT_MODULE &&
        sort != SORT_COMPONENT)
        fail_as(decoder, TAPVM_ERROR_MALFORMED, "an outer alias cannot name any %s",
                sort_name(sort));
    const struct scope *outer = read_outer_scope(decoder, &alias.index);
    if (!outer)
        return;
    alias.source = read_entry_in(decoder, outer, sort);
    alias.type = alias.source.type;
    if (sort == SORT_TYPE && leaves_component(decoder->scope, outer) &&
        has_free_resource(decoder, alias.type, 0, false))
        fail_invalid(decoder, "an outer alias cannot bring a resource into a component");
    if (sort == SORT_CORE_TYPE)
        add_core_type(decoder, alias.type);
    else if (sort == SORT_TYPE)
        add_entry(decoder, sort, alias.source);
    else
        add_definition(decoder, alias);
}

void read_alias(struct component_decoder *decoder)
{
    enum component_sort sort = read_sort(decoder);
    uint8_t target = read_byte(&decoder->reader);
    bool fits_a_type =
        sort == SORT_TYPE || sort == (target == ALIAS_OUTER ? SORT_CORE_TYPE : SORT_INSTANCE);
    if (target > ALIAS_OUTER)
        fail_at_code(decoder, "kind of alias", target);
    else if (decoder->scope->kind != SCOPE_COMPONENT && !fits_a_type)
        fail_invalid(decoder, "an alias within a type may name only types and instances");
    else if (target == ALIAS_OUTER)
        read_outer_alias(decoder, sort);
    else
        read_export_alias(decoder, sort,
                          target == ALIAS_EXPORT ? SORT_INSTANCE : SORT_CORE_INSTANCE);
}

const struct component_type *type_of_scope(struct component_decoder *decoder)
{
    const struct scope *scope = decoder->scope;
    struct component_type draft = {.kind = COMPONENT_INSTANCE};
    if (scope->kind != SCOPE_INSTANCE_TYPE) {
        draft.element = make_type_of(decoder, draft, &scope->imports);
        draft.kind = COMPONENT_COMPONENT;
    }
    draft.bound_first = scope->first_resource;
    draft.bound_count = resources_since(decoder, scope->first_resource).count;
    return make_type_of(decoder, draft, &scope->exports);
}
