/*
 * Reads recursion groups, finds the types that are equivalent, and ranks them so that a test of
 * subtyping is one comparison. Each pass is linear in the section.
 * https://webassembly.github.io/spec/core/valid/types.html#recursive-types
 */
#include "vm/decode/type_section.h"

#include "probes/base/set.h"
#include "vm/decode/item_list.h"
#include "vm/module/encoding.h"

enum type_code {
    CODE_GROUP = 0x4e,
    CODE_FINAL_SUBTYPE = 0x4f,
    CODE_SUBTYPE = 0x50,
    CODE_ARRAY = 0x5e,
    CODE_STRUCT = 0x5f,
    CODE_I16 = 0x77,
    CODE_I8 = 0x78,
};

#define MOST_FIELD_ALIGNMENT 8

struct type_reader {
    struct reader *reader;
    struct wasm_module *module;
    size_t type_capacity;
    uint32_t part_count, field_count; /* used of the module's pools */
    uint32_t total;                   /* towards WASM_MAX_MODULE_TYPE_PARTS */
};

static bool skip_code(struct reader *reader, enum type_code code)
{
    bool is_there = reader_left(reader) && *reader->at == code;
    reader->at += is_there;
    return is_there;
}

static uint32_t within_total(struct type_reader *types, uint32_t count)
{
    types->total += count;
    if (types->total > WASM_MAX_MODULE_TYPE_PARTS)
        reader_fail(types->reader, types->reader->at, TAPVM_ERROR_LIMIT,
                    "more than %u fields, parameters, results and supertypes in all types",
                    WASM_MAX_MODULE_TYPE_PARTS);
    return types->reader->error ? 0 : count;
}

static const wasm_type *read_type_list(struct type_reader *types, uint32_t *count,
                                       const char *items)
{
    wasm_type *list = types->module->exact_pool + types->part_count;
    *count = within_total(types, read_count(types->reader, WASM_MAX_ARITY, items));
    for (uint32_t i = 0; i < *count && !types->reader->error; i++, types->part_count++)
        list[i] = read_value_type(types->reader, types->module);
    return list;
}

static struct wasm_field read_field(struct type_reader *types, wasm_type *type)
{
    static const uint8_t number_bytes[] = {
        [TAPVM_I32] = 4, [TAPVM_I64] = 8, [TAPVM_F32] = 4, [TAPVM_F64] = 8, [TAPVM_V128] = 16};
    struct reader *reader = types->reader;
    struct wasm_field field = {.bytes = skip_code(reader, CODE_I8)    ? 1
                                        : skip_code(reader, CODE_I16) ? 2
                                                                      : 0};
    *type = field.bytes ? TAPVM_I32 : read_value_type(reader, types->module);
    if (!field.bytes)
        field.bytes = type_is_reference(*type) ? sizeof(void *) : number_bytes[*type];
    field.is_mutable = read_mutability(reader);
    return field;
}

/* A field's place depends only on those before it. It may fill the largest gap among them. */
static void read_fields(struct type_reader *types, struct wasm_defined_type *type, uint32_t count)
{
    wasm_type *list = types->module->exact_pool + types->part_count;
    struct wasm_field *fields = types->module->field_pool + types->field_count;
    type->exact =
        (struct wasm_signature){.parameters = list, .parameter_count = within_total(types, count)};
    type->fields = fields;
    uint32_t gap = 0, gap_end = 0;
    for (uint32_t i = 0; i < count && !types->reader->error; i++) {
        struct wasm_field field = read_field(types, &list[i]);
        uint32_t alignment = MIN(field.bytes, MOST_FIELD_ALIGNMENT);
        if (roundup(gap, alignment) + field.bytes <= gap_end) {
            field.offset = roundup(gap, alignment);
            gap = field.offset + field.bytes;
        } else {
            field.offset = roundup(type->field_bytes, alignment);
            if (field.offset - type->field_bytes > gap_end - gap) {
                gap = type->field_bytes;
                gap_end = field.offset;
            }
            type->field_bytes = field.offset + field.bytes;
        }
        fields[i] = field;
        type->is_defaultable &= !(list[i] & WASM_NON_NULL);
        types->part_count++;
        types->field_count++;
    }
}

static void read_supertype(struct type_reader *types, struct wasm_defined_type *type)
{
    struct reader *reader = types->reader;
    const uint8_t *where = reader->at;
    uint32_t count = read_u32(reader), index;
    if (count > 1)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "a sub type has at most one supertype");
    if (!count || !read_index(reader, types->module->type_count, "type", &index))
        return;
    const struct wasm_defined_type *super = &types->module->types[index];
    if (super >= type)
        reader_fail(reader, where, TAPVM_ERROR_INVALID,
                    "a sub type must come after its supertype, %u", index);
    else if (super->is_final)
        reader_fail(reader, where, TAPVM_ERROR_INVALID, "sub type of %u, which is final", index);
    else if (super->depth == WASM_MAX_SUBTYPE_DEPTH)
        reader_fail(reader, where, TAPVM_ERROR_LIMIT, "more than %u supertypes",
                    WASM_MAX_SUBTYPE_DEPTH);
    type->supertype = index;
    type->depth = within_total(types, super->depth + 1U);
}

static void read_defined_type(struct type_reader *types, struct wasm_defined_type *type)
{
    struct reader *reader = types->reader;
    type->offset = reader_offset(reader);
    type->is_final = !skip_code(reader, CODE_SUBTYPE);
    if (!type->is_final || skip_code(reader, CODE_FINAL_SUBTYPE))
        read_supertype(types, type);
    const uint8_t *where = reader->at;
    uint8_t code = read_byte(reader);
    if (code == WASM_FUNCTION_TYPE_CODE) {
        type->exact.parameters = read_type_list(types, &type->exact.parameter_count, "parameters");
        type->exact.results = read_type_list(types, &type->exact.result_count, "results");
    } else if (code == CODE_STRUCT) {
        type->form = WASM_STRUCT_FORM;
        read_fields(types, type, read_count(reader, WASM_MAX_FIELDS, "fields"));
    } else if (code == CODE_ARRAY) {
        type->form = WASM_ARRAY_FORM;
        read_fields(types, type, 1);
    } else {
        reader_fail(reader, where, TAPVM_ERROR_MALFORMED, "malformed composite type 0x%02x", code);
    }
}

static void set_references(struct wasm_defined_type *type, uint32_t index)
{
    static const wasm_type above[] = {[WASM_FUNCTION_FORM] = TAPVM_FUNCREF,
                                      [WASM_STRUCT_FORM] = WASM_STRUCTREF,
                                      [WASM_ARRAY_FORM] = WASM_ARRAYREF};
    type->references[0] = above[type->form] | WASM_DEFINED | index << WASM_INDEX_SHIFT;
    type->references[1] = type->references[0] | WASM_NON_NULL;
}

static void read_group(struct type_reader *types)
{
    struct reader *reader = types->reader;
    struct wasm_module *module = types->module;
    uint32_t first = module->type_count;
    uint32_t size = skip_code(reader, CODE_GROUP) ? read_count(reader, WASM_MAX_ITEMS, "types") : 1;
    if (first + size > WASM_MAX_ITEMS)
        reader_fail(reader, reader->at, TAPVM_ERROR_LIMIT, "more than %u types", WASM_MAX_ITEMS);
    else if (first + size > types->type_capacity &&
             !array_grow(&module->types, &types->type_capacity, first + size,
                         sizeof(*module->types)))
        reader_fail_without_memory(reader);
    if (reader->error)
        return;
    /* Until it is read, a type passes for a function's. complete_references puts that right. */
    for (; module->type_count < first + size; module->type_count++) {
        struct wasm_defined_type *type = &module->types[module->type_count];
        *type = (struct wasm_defined_type){.supertype = WASM_NO_SUPERTYPE,
                                           .group_first = first,
                                           .group_size = size,
                                           .is_defaultable = true};
        set_references(type, module->type_count);
    }
    for (uint32_t i = first; next_item(reader, "type", i, module->type_count); i++) {
        read_defined_type(types, &module->types[i]);
        set_references(&module->types[i], i);
    }
}

static void complete_references(struct wasm_module *module, uint32_t part_count)
{
    for (uint32_t i = 0; i < part_count; i++) {
        wasm_type *part = &module->exact_pool[i];
        if (*part & WASM_DEFINED)
            *part = module->types[wasm_index_of(*part)].references[!!(*part & WASM_NON_NULL)];
    }
}

void read_recursion_group(struct reader *reader, struct wasm_module *module, size_t *type_capacity)
{
    struct type_reader types = {
        .reader = reader, .module = module, .type_capacity = *type_capacity};
    read_group(&types);
    *type_capacity = types.type_capacity;
    if (!reader->error)
        complete_references(module, types.part_count);
}

static void complete_parts(struct wasm_module *module, uint32_t part_count)
{
    complete_references(module, part_count);
    for (uint32_t i = 0; i < part_count; i++)
        module->type_pool[i] = wasm_erase(module->exact_pool[i]);
    for (uint32_t i = 0; i < module->type_count; i++) {
        const struct wasm_signature *exact = &module->types[i].exact;
        const tapvm_type *erased = module->type_pool + (exact->parameters - module->exact_pool);
        module->types[i].signature = (tapvm_signature){.parameters = erased,
                                                       .results = erased + exact->parameter_count,
                                                       .parameter_count = exact->parameter_count,
                                                       .result_count = exact->result_count};
    }
}

/* For each type, the first that is equivalent to it. False without memory. */
static bool find_equivalents(const struct wasm_module *module, uint32_t *firsts)
{
    struct set groups = {0};
    uint32_t at = 0;
    while (at < module->type_count) {
        size_t key_bytes, known = groups.count;
        uint32_t *key = wasm_group_key(module->types, at, firsts, &key_bytes);
        uint32_t *group = key ? set_add(&groups, key, key_bytes, key_bytes + sizeof(*key)) : NULL;
        free(key);
        if (!group)
            break;
        uint32_t *first = group + key_bytes / sizeof(*group);
        if (groups.count > known)
            *first = at;
        for (uint32_t i = 0, size = module->types[at].group_size; i < size; i++)
            firsts[at++] = *first + i;
    }
    set_clear(&groups);
    return at == module->type_count;
}

/* Numbers the forest of subtypes in preorder. A supertype comes first, so nothing recurses. */
static void rank_types(struct wasm_module *module, const uint32_t *firsts, uint32_t *next_ranks)
{
    struct wasm_defined_type *types = module->types;
    for (uint32_t i = module->type_count; i-- > 0;) {
        types[i].rank_count++;
        if (firsts[i] == i && types[i].depth)
            types[firsts[types[i].supertype]].rank_count += types[i].rank_count;
    }
    uint32_t next_root = 0;
    for (uint32_t i = 0; i < module->type_count; i++) {
        if (firsts[i] != i) {
            types[i].rank = types[firsts[i]].rank;
            types[i].rank_count = types[firsts[i]].rank_count;
            continue;
        }
        uint32_t *next = types[i].depth ? &next_ranks[firsts[types[i].supertype]] : &next_root;
        types[i].rank = *next;
        *next += types[i].rank_count;
        next_ranks[i] = types[i].rank + 1;
    }
}

static bool all_match(type_test *matches, const void *context, const wasm_type *subs,
                      const wasm_type *supers, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!matches(context, subs[i], supers[i]))
            return false;
    return true;
}

bool type_extends(const struct wasm_defined_type *sub, const struct wasm_defined_type *super,
                  type_test *matches, const void *context)
{
    const struct wasm_signature *lower = &sub->exact, *upper = &super->exact;
    if (sub->form != super->form || lower->parameter_count < upper->parameter_count)
        return false;
    if (sub->form == WASM_FUNCTION_FORM)
        return lower->parameter_count == upper->parameter_count &&
               lower->result_count == upper->result_count &&
               all_match(matches, context, upper->parameters, lower->parameters,
                         upper->parameter_count) &&
               all_match(matches, context, lower->results, upper->results, upper->result_count);
    for (uint32_t i = 0; i < upper->parameter_count; i++) {
        const struct wasm_field *field = &super->fields[i];
        if (sub->fields[i].bytes != field->bytes ||
            sub->fields[i].is_mutable != field->is_mutable ||
            (field->is_mutable && !matches(context, upper->parameters[i], lower->parameters[i])))
            return false;
    }
    return all_match(matches, context, lower->parameters, upper->parameters,
                     upper->parameter_count);
}

static bool matches_in_module(const void *module, wasm_type sub, wasm_type super)
{
    return wasm_matches(module, sub, super);
}

static void relate_types(struct reader *reader, struct wasm_module *module)
{
    uint32_t *firsts = allocate(reader, 2 * (size_t)module->type_count, sizeof(*firsts));
    if (firsts && find_equivalents(module, firsts))
        rank_types(module, firsts, firsts + module->type_count);
    else
        reader_fail_without_memory(reader);
    free(firsts);
    for (uint32_t i = 0; next_item(reader, "type", i, module->type_count); i++) {
        const struct wasm_defined_type *type = &module->types[i];
        if (type->depth &&
            !type_extends(type, &module->types[type->supertype], matches_in_module, module))
            reader_fail(reader, reader->file + type->offset, TAPVM_ERROR_INVALID,
                        "sub type does not match its supertype, %u", type->supertype);
    }
}

void read_type_section(struct reader *reader, struct wasm_module *module)
{
    struct type_reader types = {.reader = reader, .module = module};
    uint32_t group_count = read_count(reader, WASM_MAX_ITEMS, "types");
    /* A part takes a byte at least, but for the one at which the section ends too soon. */
    size_t most_parts = MIN(reader_left(reader), WASM_MAX_MODULE_TYPE_PARTS) + 1;
    module->exact_pool = allocate(reader, most_parts, sizeof(*module->exact_pool));
    module->type_pool = allocate(reader, most_parts, sizeof(*module->type_pool));
    module->field_pool = allocate(reader, most_parts, sizeof(*module->field_pool));
    for (uint32_t i = 0; i < group_count && !reader->error; i++)
        read_group(&types);
    if (reader->error)
        return;
    complete_parts(module, types.part_count);
    relate_types(reader, module);
}
