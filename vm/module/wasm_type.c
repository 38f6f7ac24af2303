/* Compares and names a module's types. */
#include "vm/module/wasm_type.h"

#include <stdio.h>
#include <stdlib.h>

#include "probes/base/array.h"
#include "vm/module/wasm_module.h"

#define INDEX_IN_GROUP (1U << 31)
#define WORDS_OF_A_TYPE 4
#define WORDS_OF_A_PART 2

static const struct plain_type {
    wasm_type type;
    uint8_t code;
    const char *name, *heap_name;
} plain_types[] = {
    {TAPVM_I32, 0x7f, "i32", NULL},
    {TAPVM_I64, 0x7e, "i64", NULL},
    {TAPVM_F32, 0x7d, "f32", NULL},
    {TAPVM_F64, 0x7c, "f64", NULL},
    {TAPVM_V128, 0x7b, "v128", NULL},
    {TAPVM_FUNCREF, 0x70, "funcref", "func"},
    {TAPVM_EXTERNREF, 0x6f, "externref", "extern"},
    {TAPVM_ANYREF, 0x6e, "anyref", "any"},
    {TAPVM_EXNREF, 0x69, "exnref", "exn"},
    {WASM_EQREF, 0x6d, "eqref", "eq"},
    {WASM_I31REF, 0x6c, "i31ref", "i31"},
    {WASM_STRUCTREF, 0x6b, "structref", "struct"},
    {WASM_ARRAYREF, 0x6a, "arrayref", "array"},
    {TAPVM_FUNCREF | WASM_HEAP_BOTTOM, 0x73, "nullfuncref", "nofunc"},
    {TAPVM_EXTERNREF | WASM_HEAP_BOTTOM, 0x72, "nullexternref", "noextern"},
    {TAPVM_ANYREF | WASM_HEAP_BOTTOM, 0x71, "nullref", "none"},
    {TAPVM_EXNREF | WASM_HEAP_BOTTOM, 0x74, "nullexnref", "noexn"},
};

bool wasm_shape_matches(wasm_type sub, wasm_type super)
{
    if (wasm_erase(sub) != wasm_erase(super) || (super & ~sub & WASM_NON_NULL))
        return false;
    enum wasm_heap_type lower = wasm_heap_of(sub), upper = wasm_heap_of(super);
    if (lower == WASM_HEAP_BOTTOM)
        return true;
    if (super & WASM_DEFINED)
        return sub & WASM_DEFINED;
    return upper == WASM_HEAP_TOP || upper == lower ||
           (upper == WASM_HEAP_EQ && lower != WASM_HEAP_TOP);
}

bool wasm_matches(const struct wasm_module *module, wasm_type sub, wasm_type super)
{
    if (!wasm_shape_matches(sub, super))
        return false;
    if (!(sub & super & WASM_DEFINED))
        return true;
    const struct wasm_defined_type *upper = &module->types[wasm_index_of(super)];
    return module->types[wasm_index_of(sub)].rank - upper->rank < upper->rank_count;
}

static uint32_t index_word(uint32_t index, uint32_t first, const uint32_t *ids)
{
    if (index == WASM_NO_SUPERTYPE)
        return index;
    return index >= first ? INDEX_IN_GROUP | (index - first) : ids[index];
}

uint32_t *wasm_group_key(const struct wasm_defined_type *types, uint32_t first, const uint32_t *ids,
                         size_t *key_bytes)
{
    const struct wasm_defined_type *end = types + first + types[first].group_size;
    size_t count = 0;
    for (const struct wasm_defined_type *type = types + first; type < end; type++)
        count += WORDS_OF_A_TYPE +
                 WORDS_OF_A_PART * ((size_t)type->exact.parameter_count + type->exact.result_count);
    *key_bytes = count * sizeof(uint32_t);
    uint32_t *key = malloc(*key_bytes + 1), *word = key;
    for (const struct wasm_defined_type *type = types + first; key && type < end; type++) {
        uint32_t parameters = type->exact.parameter_count, results = type->exact.result_count;
        *word++ = (uint32_t)type->form << 1 | type->is_final;
        *word++ = index_word(type->supertype, first, ids);
        *word++ = parameters;
        *word++ = results;
        for (uint32_t i = 0; i < parameters + results; i++) {
            wasm_type part =
                i < parameters ? type->exact.parameters[i] : type->exact.results[i - parameters];
            uint32_t storage =
                type->fields ? (uint32_t)type->fields[i].bytes << 1 | type->fields[i].is_mutable
                             : 0;
            *word++ = wasm_without_index(part) | storage << WASM_INDEX_SHIFT;
            *word++ = part & WASM_DEFINED ? index_word(wasm_index_of(part), first, ids) : 0;
        }
    }
    return key;
}

bool wasm_type_of_code(uint8_t code, wasm_type *type)
{
    for (size_t i = 0; i < COUNT_OF(plain_types); i++) {
        if (plain_types[i].code == code) {
            *type = plain_types[i].type;
            return true;
        }
    }
    return false;
}

static const struct plain_type *plain_type_of(wasm_type type)
{
    const struct plain_type *row = plain_types;
    while (row->type != (type & (WASM_ERASED_MASK | WASM_HEAP_MASK)))
        row++;
    return row;
}

uint8_t wasm_type_code(wasm_type type)
{
    return plain_type_of(type)->code;
}

struct type_text wasm_heap_text(wasm_type type)
{
    struct type_text name;
    if (type & WASM_DEFINED)
        snprintf(name.text, sizeof(name.text), "%u", wasm_index_of(type));
    else
        snprintf(name.text, sizeof(name.text), "%s", plain_type_of(type)->heap_name);
    return name;
}

struct type_text wasm_type_text(wasm_type type)
{
    struct type_text name;
    if (type & (WASM_DEFINED | WASM_NON_NULL))
        snprintf(name.text, sizeof(name.text), "(ref %s%.12s)", type & WASM_NON_NULL ? "" : "null ",
                 wasm_heap_text(type).text);
    else
        snprintf(name.text, sizeof(name.text), "%s", plain_type_of(type)->name);
    return name;
}
