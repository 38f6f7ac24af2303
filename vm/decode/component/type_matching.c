/*
 * Value and function types must be equal in structure. An instance, a component or a module may
 * export more and import less. A type introduces a resource before it uses it, so one walk in the
 * order of the expected members can both find out the unknown resources and check their uses.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/Explainer.md#type-checking
 */
#include "vm/decode/component/type_matching.h"

#include "vm/decode/component/core_items.h"
#include "vm/decode/component/type_layout.h"
#include "vm/decode/component/wit_text.h"

struct resource_pair {
    uint32_t from, to;
};

struct type_pair {
    const struct component_type *from, *to;
};

static bool is_within(struct resource_range range, uint32_t resource)
{
    return resource - range.first < range.count;
}

void substitution_free(struct substitution *substitution)
{
    set_clear(&substitution->resources);
    set_clear(&substitution->types);
}

void bind_resource(struct component_decoder *decoder, struct substitution *substitution,
                   uint32_t resource, uint32_t replacement)
{
    struct resource_pair *pair = decoder_set_add(decoder, &substitution->resources, &resource,
                                                 sizeof(resource), sizeof(*pair));
    if (pair)
        pair->to = replacement;
}

static void bind_type(struct component_decoder *decoder, struct substitution *substitution,
                      const struct component_type *type, const struct component_type *replacement)
{
    struct type_pair *pair = decoder_set_add(decoder, &substitution->types, (const void *)&type,
                                             sizeof(void *), sizeof(*pair));
    if (pair)
        pair->to = replacement;
}

bool is_bound(const struct substitution *substitution, uint32_t resource)
{
    return set_find(&substitution->resources, &resource, sizeof(resource));
}

uint32_t replace_resource(struct component_decoder *decoder,
                          const struct substitution *substitution, uint32_t resource)
{
    if (is_within(substitution->moved, resource))
        return resource - substitution->moved.first + substitution->moved_to;
    bool is_total = substitution->is_total;
    for (; substitution && spend_work(decoder, 1); substitution = substitution->outer) {
        const struct resource_pair *pair =
            set_find(&substitution->resources, &resource, sizeof(resource));
        if (pair)
            return pair->to;
    }
    if (is_total)
        fail_invalid(decoder, "a resource is used outside the component that can name it");
    return resource;
}

static const struct component_member *substitute_members(struct component_decoder *decoder,
                                                         struct substitution *substitution,
                                                         const struct component_type *type)
{
    struct component_member *copy = NULL;
    for (uint32_t i = 0; i < type->member_count && spend_work(decoder, 1); i++) {
        const struct component_type *part =
            substitute(decoder, substitution, type->members[i].type);
        if (part != type->members[i].type && !copy)
            copy = decoder_allocate(decoder, type->members, type->member_count, sizeof(*copy));
        if (copy)
            copy[i].type = part;
    }
    return copy ? copy : type->members;
}

const struct component_type *substitute(struct component_decoder *decoder,
                                        struct substitution *substitution,
                                        const struct component_type *type)
{
    if (!type || !type->has_nominal_types)
        return type;
    const struct type_pair *known =
        set_find(&substitution->types, (const void *)&type, sizeof(void *));
    if (known)
        return known->to;
    struct component_type draft = *type;
    if (type->kind == COMPONENT_RESOURCE)
        draft.resource = replace_resource(decoder, substitution, type->resource);
    if (type->bound_count && is_within(substitution->moved, type->bound_first))
        draft.bound_first = replace_resource(decoder, substitution, type->bound_first);
    draft.element = substitute(decoder, substitution, type->element);
    draft.members = substitute_members(decoder, substitution, type);
    bool is_same = draft.resource == type->resource && draft.element == type->element &&
                   draft.members == type->members;
    const struct component_type *result = is_same ? type : copy_type(decoder, &draft);
    bind_type(decoder, substitution, type, result);
    return has_failed(decoder) ? type : result;
}

const struct component_type *open_type(struct component_decoder *decoder,
                                       const struct component_type *type,
                                       struct resource_range *fresh)
{
    *fresh = (struct resource_range){0};
    if (!type->bound_count || !type->has_resources)
        return type;
    *fresh = resources_since(decoder, new_resources(decoder, type->bound_count, RESOURCE_ABSTRACT));
    struct substitution shift = {.moved = {type->bound_first, type->bound_count},
                                 .moved_to = fresh->first};
    struct component_type draft = *substitute(decoder, &shift, type);
    substitution_free(&shift);
    draft.bound_count = 0;
    const struct component_type *opened = copy_type(decoder, &draft);
    return has_failed(decoder) ? type : opened;
}

struct matcher {
    struct component_decoder *decoder;
    struct substitution *found;
    struct resource_range unknown;
    bool learns_names; /* not inside a type whose own resources would escape with them */
    const char *what;
    const struct component_member *outermost, *innermost; /* for the message */
};

static void fail_to_match(const struct matcher *matcher, const char *problem)
{
    struct quoted outer = {0}, inner = {0};
    if (matcher->outermost)
        outer = quote_member(matcher->outermost);
    if (matcher->innermost != matcher->outermost)
        inner = quote_member(matcher->innermost);
    fail_invalid(matcher->decoder, "type mismatch in %s%s%s%s%s: %s", matcher->what,
                 *outer.text ? " " : "", outer.text, *inner.text ? ", at " : "", inner.text,
                 problem);
}

static void fail_as_different(const struct matcher *matcher, const struct component_type *actual,
                              const struct component_type *expected)
{
    char *problem = NULL;
    size_t size;
    FILE *out = open_memstream(&problem, &size);
    if (!expect_memory(matcher->decoder, out) && !out)
        return;
    fputs("expected ", out);
    wit_print_definition(out, expected);
    fputs(", found ", out);
    wit_print_definition(out, actual);
    if (expect_memory(matcher->decoder, fclose(out) == 0 && problem))
        fail_to_match(matcher, problem);
    free(problem);
}

/* False for a difference that the caller reports. That of a resource it reports itself. */
static bool are_equal(const struct matcher *matcher, const struct component_type *actual,
                      const struct component_type *expected)
{
    struct component_decoder *decoder = matcher->decoder;
    if (actual == expected || !spend_work(decoder, 1))
        return true;
    if (!actual || !expected || actual->kind != expected->kind ||
        actual->is_map != expected->is_map || actual->length != expected->length ||
        actual->member_count != expected->member_count)
        return false;
    if (actual->kind == COMPONENT_RESOURCE &&
        replace_resource(decoder, matcher->found, actual->resource) !=
            replace_resource(decoder, matcher->found, expected->resource))
        fail_to_match(matcher, "the resources are not the same");
    for (uint32_t i = 0; i < actual->member_count && spend_work(decoder, 1); i++)
        if (actual->members[i].name != expected->members[i].name ||
            !are_equal(matcher, actual->members[i].type, expected->members[i].type))
            return false;
    return are_equal(matcher, actual->element, expected->element);
}

static void match_member(struct matcher matcher, const struct component_member *actual,
                         const struct component_member *expected);

static void match_exports(struct matcher matcher, const struct component_type *actual,
                          const struct component_type *expected)
{
    bool is_outermost = !matcher.outermost;
    for (uint32_t i = 0; i < expected->member_count && spend_work(matcher.decoder, 1); i++) {
        matcher.innermost = &expected->members[i];
        if (is_outermost)
            matcher.outermost = matcher.innermost;
        const struct component_member *member = find_member(actual, expected->members[i].name);
        if (member)
            match_member(matcher, member, &expected->members[i]);
        else
            fail_to_match(&matcher, "it is missing");
    }
}

/* Makes the resources that these imports introduce stand for themselves. */
static void pin_resources(const struct matcher *matcher, const struct component_type *imports)
{
    for (uint32_t i = 0; i < imports->member_count && spend_work(matcher->decoder, 1); i++) {
        const struct component_type *type = imports->members[i].type;
        if (imports->members[i].sort == SORT_INSTANCE)
            pin_resources(matcher, type);
        else if (type->kind == COMPONENT_RESOURCE && is_within(matcher->unknown, type->resource))
            bind_resource(matcher->decoder, matcher->found, type->resource, type->resource);
    }
}

/* Two types that introduce resources of their own. */
static void match_closed(struct matcher matcher, const struct component_type *actual,
                         const struct component_type *expected)
{
    if (actual == expected)
        return;
    struct matcher imports = matcher;
    imports.learns_names = matcher.learns_names = false;
    actual = open_type(matcher.decoder, actual, &imports.unknown);
    expected = open_type(matcher.decoder, expected, &matcher.unknown);
    if (expected->element) {
        pin_resources(&matcher, expected->element);
        match_exports(imports, expected->element, actual->element);
    }
    match_exports(matcher, actual, expected);
}

static void match_member(struct matcher matcher, const struct component_member *actual,
                         const struct component_member *expected)
{
    struct component_decoder *decoder = matcher.decoder;
    const struct component_type *have = actual->type, *want = expected->type;
    if (actual->sort != expected->sort) {
        char problem[64];
        snprintf(problem, sizeof(problem), "expected %s, found %s", sort_name(expected->sort),
                 sort_name(actual->sort));
        fail_to_match(&matcher, problem);
    } else if (have->kind != want->kind) {
        fail_as_different(&matcher, have, want);
    } else if (want->kind == COMPONENT_CORE_ITEM) {
        const char *problem = core_mismatch(decoder, expected->sort, have->core, want->core);
        if (problem)
            fail_to_match(&matcher, problem);
    } else if (expected->sort == SORT_INSTANCE) {
        match_exports(matcher, have, want);
    } else if (want->kind >= COMPONENT_INSTANCE) {
        match_closed(matcher, have, want);
        if (expected->sort == SORT_TYPE)
            match_closed(matcher, want, have);
    } else {
        if (want->kind == COMPONENT_RESOURCE && is_within(matcher.unknown, want->resource) &&
            !is_bound(matcher.found, want->resource))
            bind_resource(decoder, matcher.found, want->resource,
                          replace_resource(decoder, matcher.found, have->resource));
        if (!are_equal(&matcher, have, want))
            fail_as_different(&matcher, have, want);
        if (matcher.learns_names && is_nominal(want))
            bind_type(decoder, matcher.found, want, have);
    }
}

void expect_match(struct component_decoder *decoder, const char *what,
                  const struct component_member *actual, const struct component_member *expected,
                  struct resource_range unknown, struct substitution *found)
{
    const struct component_member *named = expected->name ? expected : NULL;
    struct matcher matcher = {.decoder = decoder,
                              .found = found,
                              .unknown = unknown,
                              .learns_names = true,
                              .what = what,
                              .outermost = named,
                              .innermost = named};
    if (!has_failed(decoder))
        match_member(matcher, actual, expected);
}

struct resource_search {
    struct component_decoder *decoder;
    uint32_t first;
    bool skips_imported;
};

struct enclosing_range {
    struct resource_range range;
    const struct enclosing_range *outer;
};

static bool finds_resource(const struct resource_search *search, const struct component_type *type,
                           const struct enclosing_range *bound)
{
    if (!spend_work(search->decoder, 1) || !type || !type->has_resources)
        return false;
    if (type->kind == COMPONENT_RESOURCE) {
        for (; bound; bound = bound->outer)
            if (is_within(bound->range, type->resource))
                return false;
        return type->resource >= search->first &&
               !(search->skips_imported &&
                 search->decoder->origins.items[type->resource] == RESOURCE_IMPORTED);
    }
    struct enclosing_range own = {{type->bound_first, type->bound_count}, bound};
    if (type->bound_count)
        bound = &own;
    for (uint32_t i = 0; i < type->member_count && !has_failed(search->decoder); i++)
        if (finds_resource(search, type->members[i].type, bound))
            return true;
    return finds_resource(search, type->element, bound);
}

bool has_free_resource(struct component_decoder *decoder, const struct component_type *type,
                       uint32_t first, bool skips_imported)
{
    return finds_resource(&(struct resource_search){decoder, first, skips_imported}, type, NULL);
}
