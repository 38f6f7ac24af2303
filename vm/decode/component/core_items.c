/* Interns the core types of all of a component's modules, and reads those that it declares. */
#include "vm/decode/component/core_items.h"

#include <stdio.h>

#include "vm/decode/component/extern_names.h"
#include "vm/decode/component/type_layout.h"
#include "vm/decode/decode.h"
#include "vm/decode/item_list.h"
#include "vm/decode/type_section.h"
#include "vm/module/encoding.h"

#define MODULE_TYPE_CODE 0x50 /* also that of a subtype, which therefore follows a zero */
#define MODULE_TYPE_ID UINT32_MAX
#define NAME_SEPARATOR 0xff /* between the two names of an import; UTF-8 never has it */

enum module_declaration {
    DECLARE_IMPORT,
    DECLARE_TYPE,
    DECLARE_ALIAS,
    DECLARE_EXPORT,
};

_Static_assert(COMPONENT_MAX_WORK < 1U << (32 - WASM_INDEX_SHIFT), "an id fits a wasm_type");

static wasm_type with_id(struct component_decoder *decoder, wasm_type type, const uint32_t *ids)
{
    if (!(type & WASM_DEFINED) || has_failed(decoder))
        return type;
    uint32_t id = ids[wasm_index_of(type)];
    if (id == MODULE_TYPE_ID)
        fail_invalid(decoder, "core type %u is a module's", wasm_index_of(type));
    return wasm_without_index(type) | id << WASM_INDEX_SHIFT;
}

static const wasm_type *with_ids(struct component_decoder *decoder, const wasm_type *types,
                                 uint32_t count, const uint32_t *ids)
{
    wasm_type *copy = decoder_allocate(decoder, NULL, count, sizeof(*copy));
    for (uint32_t i = 0; copy && i < count; i++)
        copy[i] = with_id(decoder, types[i], ids);
    return copy;
}

static void keep_type(struct component_decoder *decoder, struct wasm_defined_type type,
                      const uint32_t *ids)
{
    struct wasm_signature *parts = &type.exact;
    parts->parameters = with_ids(decoder, parts->parameters, parts->parameter_count, ids);
    parts->results = with_ids(decoder, parts->results, parts->result_count, ids);
    if (type.fields)
        type.fields =
            decoder_allocate(decoder, type.fields, parts->parameter_count, sizeof(*type.fields));
    if (type.depth)
        type.supertype = ids[type.supertype];
    type.signature = (tapvm_signature){0};
    (void)DECODER_PUSH(decoder, &decoder->core_types, type);
}

/* Sets the ids of the group at `first`, from those of the types before it. */
static void intern_group(struct component_decoder *decoder, const struct wasm_defined_type *types,
                         uint32_t first, uint32_t *ids)
{
    size_t key_bytes, known = decoder->core_groups.count;
    uint32_t *key = wasm_group_key(types, first, ids, &key_bytes);
    uint32_t *group = expect_memory(decoder, key)
                          ? decoder_set_add(decoder, &decoder->core_groups, key, key_bytes,
                                            key_bytes + sizeof(*key))
                          : NULL;
    free(key);
    if (!group)
        return;
    uint32_t *first_id = group + key_bytes / sizeof(*group), size = types[first].group_size;
    bool is_new = decoder->core_groups.count > known;
    if (is_new)
        *first_id = (uint32_t)decoder->core_types.count;
    for (uint32_t i = 0; i < size; i++)
        ids[first + i] = *first_id + i;
    for (uint32_t i = 0; is_new && i < size; i++)
        keep_type(decoder, types[first + i], ids);
}

static bool is_subtype(const struct component_decoder *decoder, uint32_t sub, uint32_t super)
{
    while (sub != super && decoder->core_types.items[sub].depth)
        sub = decoder->core_types.items[sub].supertype;
    return sub == super;
}

static bool value_matches(const void *decoder, wasm_type sub, wasm_type super)
{
    return wasm_shape_matches(sub, super) &&
           (!(sub & super & WASM_DEFINED) ||
            is_subtype(decoder, wasm_index_of(sub), wasm_index_of(super)));
}

static const char *limits_mismatch(struct wasm_limits actual, struct wasm_limits expected)
{
    if (actual.is_64_bit != expected.is_64_bit)
        return "only one of them has 64-bit addresses";
    if (actual.is_shared != expected.is_shared)
        return "only one of them is shared";
    if (actual.min < expected.min)
        return "its minimum size is too small";
    if (expected.has_max && (!actual.has_max || actual.max > expected.max))
        return "its maximum size is too large";
    return NULL;
}

const char *core_mismatch(const struct component_decoder *decoder, enum component_sort sort,
                          const struct core_item *actual, const struct core_item *expected)
{
    switch (sort) {
    case SORT_CORE_FUNCTION:
        return is_subtype(decoder, actual->defined, expected->defined) ? NULL
                                                                       : "the signatures differ";
    case SORT_CORE_TAG:
        return actual->defined == expected->defined ? NULL : "the signatures differ";
    case SORT_CORE_GLOBAL:
        if (actual->is_mutable != expected->is_mutable)
            return "only one of them is mutable";
        return actual->value == expected->value ||
                       (!actual->is_mutable &&
                        value_matches(decoder, actual->value, expected->value))
                   ? NULL
                   : "the globals' types differ";
    default:
        return actual->value == expected->value ? limits_mismatch(actual->limits, expected->limits)
                                                : "the tables' elements differ";
    }
}

static const struct component_type *item_type(struct component_decoder *decoder,
                                              struct core_item item)
{
    const struct core_item *copy = decoder_allocate(decoder, &item, 1, sizeof(item));
    return make_type(decoder, (struct component_type){.kind = COMPONENT_CORE_ITEM, .core = copy});
}

const struct component_type *core_function_type(struct component_decoder *decoder,
                                                const struct wasm_signature *signature)
{
    struct wasm_defined_type type = {.exact = *signature,
                                     .supertype = WASM_NO_SUPERTYPE,
                                     .group_size = 1,
                                     .references = {TAPVM_FUNCREF | WASM_DEFINED},
                                     .is_final = true};
    struct core_item item = {0};
    intern_group(decoder, &type, 0, &item.defined);
    return item_type(decoder, item);
}

tapvm_signature erased_core_signature(struct component_decoder *decoder,
                                      const struct component_type *function)
{
    const struct wasm_signature *exact = &decoder->core_types.items[function->core->defined].exact;
    uint32_t parameters = exact->parameter_count, count = parameters + exact->result_count;
    tapvm_type *types = decoder_allocate(decoder, NULL, count, sizeof(*types));
    if (!types)
        return (tapvm_signature){0};
    for (uint32_t i = 0; i < count; i++)
        types[i] =
            wasm_erase(i < parameters ? exact->parameters[i] : exact->results[i - parameters]);
    return (tapvm_signature){.parameters = types,
                             .results = types + parameters,
                             .parameter_count = parameters,
                             .result_count = exact->result_count};
}

static bool are_same(const wasm_type *first, const wasm_type *second, uint32_t count)
{
    return !count || memcmp(first, second, count * sizeof(*first)) == 0;
}

void expect_core_signature(struct component_decoder *decoder, const char *what,
                           const struct component_type *function,
                           const struct wasm_signature *signature)
{
    if (has_failed(decoder))
        return;
    const struct wasm_signature *actual = &decoder->core_types.items[function->core->defined].exact;
    if (actual->parameter_count == signature->parameter_count &&
        actual->result_count == signature->result_count &&
        are_same(actual->parameters, signature->parameters, actual->parameter_count) &&
        are_same(actual->results, signature->results, actual->result_count))
        return;
    char parameters[(MAX_FLAT_PARAMETERS + 1) * sizeof("i32 ")] = "", *end = parameters;
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        end = stpcpy(stpcpy(end, wasm_type_text(signature->parameters[i]).text), " ");
    fail_invalid(decoder, "type mismatch: %s must have the signature `%s->%s%s`", what, parameters,
                 signature->result_count ? " " : "",
                 signature->result_count ? wasm_type_text(signature->results[0]).text : "");
}

struct quoted quote_member(const struct component_member *member)
{
    char name[sizeof(struct quoted)];
    size_t size = MIN(member->name_size, sizeof(name));
    char *separator = memchr(memcpy(name, member->name, size), NAME_SEPARATOR, size);
    if (separator)
        *separator = '.';
    return quote_name(name, size);
}

static void add_import(struct component_decoder *decoder, struct member_list *imports,
                       struct wasm_import import, struct core_item item)
{
    item.module = intern_name(decoder, import.module);
    item.field = intern_name(decoder, import.name);
    uint32_t size = item.module.size + 1 + item.field.size;
    uint8_t *both = decoder_allocate(decoder, NULL, size, 1);
    if (!both || !item.module.data || !item.field.data)
        return;
    memcpy(both, item.module.data, item.module.size);
    both[item.module.size] = NAME_SEPARATOR;
    memcpy(both + item.module.size + 1, item.field.data, item.field.size);
    add_distinct(decoder, imports, "import", intern_name(decoder, (struct wasm_bytes){both, size}),
                 (enum component_sort)import.kind, item_type(decoder, item));
}

static const struct component_type *module_type_of(struct component_decoder *decoder,
                                                   const struct member_list *imports,
                                                   const struct member_list *exports)
{
    const struct component_type *needs =
        make_type_of(decoder, (struct component_type){.kind = COMPONENT_INSTANCE}, imports);
    return make_type_of(
        decoder, (struct component_type){.kind = COMPONENT_MODULE, .element = needs}, exports);
}

static struct core_item item_of(struct component_decoder *decoder, const struct wasm_module *module,
                                const uint32_t *ids, enum wasm_extern_kind kind, uint32_t index)
{
    switch (kind) {
    case WASM_FUNCTION:
        return (struct core_item){.defined = ids[module->functions[index].type]};
    case WASM_TAG:
        return (struct core_item){.defined = ids[module->tags[index]]};
    case WASM_MEMORY:
        return (struct core_item){.limits = module->memories[index]};
    case WASM_TABLE:
        return (struct core_item){.value = with_id(decoder, module->tables[index].exact, ids),
                                  .limits = module->tables[index].limits};
    default:
        return (struct core_item){.value = with_id(decoder, module->globals[index].exact, ids),
                                  .is_mutable = module->globals[index].is_mutable};
    }
}

const struct component_type *core_module_type(struct component_decoder *decoder,
                                              const struct wasm_module *module)
{
    struct member_list imports = {0}, exports = {0};
    uint32_t *ids = allocate(&decoder->reader, module->type_count, sizeof(*ids));
    for (uint32_t i = 0; i < module->type_count && !has_failed(decoder);
         i += module->types[i].group_size)
        intern_group(decoder, module->types, i, ids);
    for (uint32_t i = 0; i < module->import_count && !has_failed(decoder); i++) {
        struct wasm_import import = module->imports[i];
        add_import(decoder, &imports, import,
                   item_of(decoder, module, ids, import.kind, import.index));
    }
    for (uint32_t i = 0; i < module->export_count && !has_failed(decoder); i++) {
        struct wasm_export export = module->exports[i];
        struct core_item item = item_of(decoder, module, ids, export.kind, export.index);
        add_distinct(decoder, &exports, "export", intern_name(decoder, export.name),
                     (enum component_sort) export.kind, item_type(decoder, item));
    }
    const struct component_type *type = module_type_of(decoder, &imports, &exports);
    member_list_free(&imports);
    member_list_free(&exports);
    free(ids);
    return type;
}

void add_core_type(struct component_decoder *decoder, const struct component_type *type)
{
    struct scope *scope = decoder->scope;
    uint32_t index = scope->core.type_count;
    if (!spend_work(decoder, sizeof(struct wasm_defined_type) / BYTES_OF_WORK) ||
        !expect_memory(decoder, index < scope->core_capacity ||
                                    array_grow(&scope->core.types, &scope->core_capacity, index + 1,
                                               sizeof(*scope->core.types))))
        return;
    /* A module's type passes for one that nothing can extend or call. with_id refuses the rest. */
    struct wasm_defined_type seen = {
        .form = WASM_STRUCT_FORM, .is_final = true, .references = {WASM_STRUCTREF | WASM_DEFINED}};
    if (type->core)
        seen = decoder->core_types.items[type->core->defined];
    seen.references[0] = wasm_without_index(seen.references[0]) | index << WASM_INDEX_SHIFT;
    seen.references[1] = seen.references[0] | WASM_NON_NULL;
    scope->core.types[scope->core.type_count++] = seen;
    if (DECODER_PUSH(decoder, &scope->core_ids, type->core ? type->core->defined : MODULE_TYPE_ID))
        add_entry(decoder, SORT_CORE_TYPE, (struct space_entry){.type = type});
}

static void read_group(struct component_decoder *decoder)
{
    struct scope *scope = decoder->scope;
    size_t most_parts = MIN(reader_left(&decoder->reader), WASM_MAX_MODULE_TYPE_PARTS) + 1;
    if (!expect_memory(decoder, ARRAY_RESERVE(&decoder->part_pool, most_parts) &&
                                    ARRAY_RESERVE(&decoder->field_pool, most_parts)))
        return;
    uint32_t first = scope->core.type_count;
    struct reader place = decoder->reader;
    scope->core.exact_pool = decoder->part_pool.items;
    scope->core.field_pool = decoder->field_pool.items;
    read_recursion_group(&decoder->reader, &scope->core, &scope->core_capacity);
    decoder->reader.item = place.item;
    decoder->reader.index = place.index;
    uint32_t end = scope->core.type_count;
    if (end == first || !expect_memory(decoder, ARRAY_RESERVE(&scope->core_ids, end)))
        return;
    intern_group(decoder, scope->core.types, first, scope->core_ids.items);
    scope->core_ids.count = end;
    for (uint32_t i = first; i < end && !has_failed(decoder); i++) {
        struct core_item item = {.defined = scope->core_ids.items[i]};
        const struct wasm_defined_type *all = decoder->core_types.items, *type = &all[item.defined];
        if (type->depth && !type_extends(type, &all[type->supertype], value_matches, decoder))
            fail_invalid(decoder, "core type %u does not match its supertype", i);
        add_entry(decoder, SORT_CORE_TYPE, (struct space_entry){.type = item_type(decoder, item)});
    }
}

static struct core_item read_item(struct component_decoder *decoder, enum wasm_extern_kind *kind)
{
    struct reader *reader = &decoder->reader;
    const struct wasm_module *types = &decoder->scope->core;
    const uint32_t *ids = decoder->scope->core_ids.items;
    struct core_item item = {0};
    uint8_t code = read_byte(reader);
    *kind = code <= WASM_TAG ? code : WASM_FUNCTION;
    if (code == WASM_TAG)
        read_zero(decoder, "tag attribute");
    if (code == WASM_FUNCTION || code == WASM_TAG) {
        uint32_t index;
        if (!read_function_type(reader, types, &index))
            return item;
        item.defined = ids[index];
        if (code == WASM_TAG && types->types[index].exact.result_count)
            fail_invalid(decoder, "non-empty tag result type");
    } else if (code == WASM_GLOBAL) {
        item.value = with_id(decoder, read_value_type(reader, types), ids);
        item.is_mutable = read_mutability(reader);
    } else if (code == WASM_TABLE || code == WASM_MEMORY) {
        if (code == WASM_TABLE)
            item.value = with_id(decoder, read_reference_type(reader, types), ids);
        item.limits = read_limits(reader, *kind);
    } else {
        fail_at_code(decoder, "kind of core item", code);
    }
    return item;
}

static void read_type_alias(struct component_decoder *decoder)
{
    if (read_core_sort(decoder) != SORT_CORE_TYPE || !read_presence(decoder))
        fail_as(decoder, TAPVM_ERROR_MALFORMED, "a module's type can alias only outer types");
    uint32_t levels;
    const struct scope *outer = read_outer_scope(decoder, &levels);
    if (!outer)
        return;
    const struct component_type *type = read_entry_in(decoder, outer, SORT_CORE_TYPE).type;
    if (type->kind == COMPONENT_MODULE)
        fail_invalid(decoder, "a module's type cannot hold another");
    add_core_type(decoder, type);
}

static void read_module_declaration(struct component_decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    struct wasm_import import = {0};
    uint8_t code = read_byte(reader);
    if (code == DECLARE_TYPE) {
        read_core_type(decoder);
    } else if (code == DECLARE_ALIAS) {
        read_type_alias(decoder);
    } else if (code == DECLARE_IMPORT) {
        import.module = read_name(reader);
        import.name = read_name(reader);
        struct core_item item = read_item(decoder, &import.kind);
        add_import(decoder, &decoder->scope->imports, import, item);
    } else if (code == DECLARE_EXPORT) {
        struct wasm_bytes name = read_interned_name(decoder);
        enum wasm_extern_kind kind;
        const struct component_type *type = item_type(decoder, read_item(decoder, &kind));
        add_distinct(decoder, &decoder->scope->exports, "export", name, (enum component_sort)kind,
                     type);
    } else {
        fail_at_code(decoder, "declaration in a module's type", code);
    }
}

static void read_module_type(struct component_decoder *decoder)
{
    struct scope scope;
    enter_scope(decoder, &scope, SCOPE_MODULE_TYPE);
    uint32_t count = read_count(&decoder->reader, WASM_MAX_ITEMS, "declarations");
    for (uint32_t i = 0; i < count && !has_failed(decoder); i++)
        read_module_declaration(decoder);
    const struct component_type *type = module_type_of(decoder, &scope.imports, &scope.exports);
    leave_scope(decoder);
    add_core_type(decoder, type);
}

void read_core_type(struct component_decoder *decoder)
{
    struct reader *reader = &decoder->reader;
    const uint8_t *at = reader->at;
    /* Module types do not nest, so within one, encoders leave out the zero. */
    if (reader_left(reader) && at[0] == MODULE_TYPE_CODE &&
        decoder->scope->kind != SCOPE_MODULE_TYPE) {
        reader->at++;
        read_module_type(decoder);
        return;
    }
    reader->at += reader_left(reader) > 1 && at[0] == 0 && at[1] == MODULE_TYPE_CODE;
    read_group(decoder);
}
