/* Reads the host's text and walks the component's type in step, so it builds nothing. */
#include "vm/component/wit_matching.h"

#include <ctype.h>

struct token {
    const char *text;
    size_t size;
};

struct cursor {
    struct wit_scope scope;
    const char *at;
};

static bool is_word_part(const char *at)
{
    return isalnum((unsigned char)*at) || (*at == '-' && at[1] != '>');
}

/* A word, an arrow or one mark. It is empty at the end. */
static struct token next(struct cursor *cursor)
{
    const char *start = cursor->at + strspn(cursor->at, " \n%"), *end = start;
    while (is_word_part(end))
        end++;
    if (end == start && *end)
        end += *end == '-' ? 2 : 1;
    cursor->at = end;
    return (struct token){start, (size_t)(end - start)};
}

static bool spells(struct token token, const char *text)
{
    return strncmp(text, token.text, token.size) == 0 && !text[token.size];
}

static bool accept(struct cursor *cursor, const char *text)
{
    struct cursor ahead = *cursor;
    if (!spells(next(&ahead), text))
        return false;
    *cursor = ahead;
    return true;
}

/* Names */

struct definition {
    const struct host_resource *resource; /* or else the rest */
    struct token keyword;
    struct cursor body;
};

static bool find_in(struct wit_scope scope, struct token name, struct definition *found)
{
    const struct host_interface *interface = scope.interface;
    for (const struct host_resource *row = interface->resources; row && row->name; row++) {
        if (spells(name, row->name)) {
            *found = (struct definition){.resource = row};
            return true;
        }
    }
    for (struct cursor cursor = {.scope = scope, .at = interface->types}; cursor.at;) {
        struct token keyword = next(&cursor), defined = next(&cursor);
        if (defined.size == name.size && memcmp(defined.text, name.text, name.size) == 0) {
            *found = (struct definition){.keyword = keyword, .body = cursor};
            return true;
        }
        const char *end = strpbrk(cursor.at, ";}");
        cursor.at = end ? end + 1 : NULL;
    }
    return false;
}

enum distance {
    SAME_INTERFACE,
    SAME_PACKAGE,
    ELSEWHERE,
};

static enum distance distance_between(const struct host_interface *from,
                                      const struct host_interface *to)
{
    if (from == to)
        return SAME_INTERFACE;
    return from && strncmp(from->name, to->name, strcspn(from->name, "/") + 1) == 0 ? SAME_PACKAGE
                                                                                    : ELSEWHERE;
}

static bool find(struct wit_scope scope, struct token name, struct definition *found)
{
    const struct host_interface *home = scope.interface;
    for (enum distance distance = SAME_INTERFACE; distance <= ELSEWHERE; distance++) {
        for (size_t i = 0; scope.all[i]; i++) {
            scope.interface = scope.all[i];
            if (distance_between(home, scope.interface) == distance && find_in(scope, name, found))
                return true;
        }
    }
    return false;
}

static const struct host_resource *find_resource(struct wit_scope scope, struct token name)
{
    struct definition found;
    while (find(scope, name, &found)) {
        if (found.resource || !accept(&found.body, "="))
            return found.resource;
        scope = found.body.scope;
        name = next(&found.body);
    }
    return NULL;
}

const struct host_resource *wit_find_resource(struct wit_scope scope, const char *name)
{
    return find_resource(scope, (struct token){name, strlen(name)});
}

/* Types */

static bool matches(struct cursor *cursor, const struct component_type *type);

static bool is_handle(struct wit_scope scope, const struct component_type *type,
                      enum component_type_kind kind, struct token resource)
{
    const struct host_resource *named = find_resource(scope, resource);
    return named && type && type->kind == kind && scope.resources[type->element->resource] == named;
}

static bool matches_each(struct cursor *cursor, const struct component_type *type, uint32_t first)
{
    for (uint32_t i = first; i < type->member_count; i++)
        if ((i > first && !accept(cursor, ",")) || !matches(cursor, type->members[i].type))
            return false;
    return true;
}

static bool matches_members(struct cursor *cursor, const struct component_type *type)
{
    if (!accept(cursor, "{"))
        return false;
    bool is_record = type->kind == COMPONENT_RECORD;
    for (uint32_t i = 0; i < type->member_count; i++) {
        const struct component_member *member = &type->members[i];
        if (!accept(cursor, member->name))
            return false;
        if (member->type && !(accept(cursor, is_record ? ":" : "(") &&
                              matches(cursor, member->type) && (is_record || accept(cursor, ")"))))
            return false;
        accept(cursor, ",");
    }
    return accept(cursor, "}");
}

static bool matches_result(struct cursor *cursor, const struct component_type *type)
{
    const struct component_type *ok = type->members[0].type, *err = type->members[1].type;
    if (!accept(cursor, "<"))
        return !ok && !err;
    return (ok ? matches(cursor, ok) : accept(cursor, "_")) &&
           (!err || (accept(cursor, ",") && matches(cursor, err))) && accept(cursor, ">");
}

/* What stands between the angle brackets. */
static bool matches_arguments(struct cursor *cursor, const struct component_type *type)
{
    switch (type->kind) {
    case COMPONENT_LIST:
        return type->is_map ? matches_each(cursor, type->element, 0)
                            : matches(cursor, type->element);
    case COMPONENT_FIXED_LIST:
        return matches(cursor, type->element) && accept(cursor, ",") &&
               strtoul(next(cursor).text, NULL, 10) == type->length;
    case COMPONENT_TUPLE:
        return matches_each(cursor, type, 0);
    case COMPONENT_OPTION:
        return matches(cursor, type->members[1].type);
    default:
        return is_handle(cursor->scope, type, type->kind, next(cursor));
    }
}

static const char *const KEYWORDS[COMPONENT_RESOURCE] = {
    [COMPONENT_BOOL] = "bool",       [COMPONENT_S8] = "s8",         [COMPONENT_U8] = "u8",
    [COMPONENT_S16] = "s16",         [COMPONENT_U16] = "u16",       [COMPONENT_S32] = "s32",
    [COMPONENT_U32] = "u32",         [COMPONENT_S64] = "s64",       [COMPONENT_U64] = "u64",
    [COMPONENT_F32] = "f32",         [COMPONENT_F64] = "f64",       [COMPONENT_CHAR] = "char",
    [COMPONENT_STRING] = "string",   [COMPONENT_LIST] = "list",     [COMPONENT_FIXED_LIST] = "list",
    [COMPONENT_RECORD] = "record",   [COMPONENT_TUPLE] = "tuple",   [COMPONENT_ENUM] = "enum",
    [COMPONENT_VARIANT] = "variant", [COMPONENT_OPTION] = "option", [COMPONENT_RESULT] = "result",
    [COMPONENT_FLAGS] = "flags",     [COMPONENT_OWN] = "own",       [COMPONENT_BORROW] = "borrow",
};

static bool matches(struct cursor *cursor, const struct component_type *type)
{
    struct token word = next(cursor);
    if (spells(word, type->is_map ? "map" : KEYWORDS[type->kind])) {
        if (type->kind == COMPONENT_RESULT)
            return matches_result(cursor, type);
        return type->kind <= COMPONENT_STRING ||
               (accept(cursor, "<") && matches_arguments(cursor, type) && accept(cursor, ">"));
    }
    struct definition found;
    if (!word.size || !find(cursor->scope, word, &found))
        return false;
    if (found.resource)
        return is_handle(cursor->scope, type, COMPONENT_OWN, word);
    if (accept(&found.body, "="))
        return matches(&found.body, type);
    return spells(found.keyword, KEYWORDS[type->kind]) && matches_members(&found.body, type);
}

/* The resource in "[method]NAME.read"; it is empty without that prefix. */
static struct token resource_after(const char *prefix, const char *name)
{
    size_t size = strlen(prefix);
    return strncmp(name, prefix, size) == 0 ? (struct token){name + size, strcspn(name + size, ".")}
                                            : (struct token){0};
}

bool wit_matches_function(struct wit_scope scope, const char *name, const char *signature,
                          const struct component_type *function)
{
    struct token self = resource_after("[method]", name);
    struct token made = resource_after("[constructor]", name);
    if (self.size && !(function->member_count &&
                       is_handle(scope, function->members[0].type, COMPONENT_BORROW, self)))
        return false;
    struct cursor cursor = {.scope = scope, .at = signature};
    if (!matches_each(&cursor, function, self.size ? 1 : 0))
        return false;
    if (accept(&cursor, "->"))
        return function->element && matches(&cursor, function->element) && accept(&cursor, "");
    return accept(&cursor, "") &&
           (made.size ? is_handle(scope, function->element, COMPONENT_OWN, made)
                      : !function->element);
}
