/*
 * Interns recursion groups.
 * https://webassembly.github.io/spec/core/valid/conventions.html#rolling-and-unrolling
 */
#include "vm/state/defined_type.h"

#include <stdlib.h>
#include <sys/param.h>

#include "vm/state/engine.h"

bool value_type_matches(struct value_type sub, struct value_type super)
{
    return wasm_shape_matches(sub.shape, super.shape) &&
           (!sub.defined || !super.defined || defined_type_matches(sub.defined, super.defined));
}

static uint32_t part_count(const struct wasm_defined_type *source)
{
    return source->exact.parameter_count + source->exact.result_count;
}

static size_t supertype_count(const struct wasm_defined_type *source)
{
    return MAX(source->depth + 1U, SUPERTYPES_ALWAYS_THERE);
}

/* One allocation holds the type and then its lists, in the order in which `fill` places them. */
static struct defined_type *allocate_type(const struct wasm_defined_type *source)
{
    size_t part_bytes = sizeof(struct value_type) + sizeof(tapvm_type) +
                        (source->fields ? sizeof(struct wasm_field) + sizeof(uint32_t) : 0);
    return calloc(1, sizeof(struct defined_type) + supertype_count(source) * sizeof(void *) +
                         part_count(source) * part_bytes);
}

/* A function is not in the heap, and a reference of a bottom or i31 type points to nothing. */
static bool can_point_into_heap(wasm_type type)
{
    return wasm_erase(type) > TAPVM_FUNCREF && wasm_heap_of(type) != WASM_HEAP_BOTTOM &&
           wasm_heap_of(type) != WASM_HEAP_I31;
}

static void fill(struct defined_type *type, const struct wasm_defined_type *source,
                 const tapvm_signature *const *interned)
{
    uint32_t count = part_count(source), parameters = source->exact.parameter_count;
    struct value_type *parts = (struct value_type *)&type->supertypes[supertype_count(source)];
    tapvm_type *erased = (tapvm_type *)(parts + count);
    for (uint32_t i = 0; i < count; i++) {
        parts[i] = value_type_in(interned, i < parameters ? source->exact.parameters[i]
                                                          : source->exact.results[i - parameters]);
        erased[i] = wasm_erase(parts[i].shape);
    }
    type->signature = (tapvm_signature){.parameters = erased,
                                        .results = erased + parameters,
                                        .parameter_count = parameters,
                                        .result_count = count - parameters};
    type->parts = parts;
    type->field_bytes = source->field_bytes;
    type->form = source->form;
    type->depth = source->depth;
    for (uint32_t i = 0; i < type->depth; i++)
        type->supertypes[i] = defined_type_of(interned[source->supertype])->supertypes[i];
    type->supertypes[type->depth] = type;
    if (!source->fields)
        return;
    struct wasm_field *fields = memcpy(erased + count, source->fields, count * sizeof(*fields));
    uint32_t *offsets = (uint32_t *)(fields + count);
    for (uint32_t i = 0; i < count; i++)
        if (can_point_into_heap(parts[i].shape) && erased[i] != TAPVM_EXTERNREF)
            offsets[type->reference_count++] = fields[i].offset;
    for (uint32_t i = 0; i < count; i++)
        if (erased[i] == TAPVM_EXTERNREF)
            offsets[type->reference_count + type->extern_count++] = fields[i].offset;
    type->fields = fields;
    type->reference_offsets = offsets;
}

/* Adds all of them to the engine's list, or none. */
static bool add_group(tapvm_engine *engine, const struct wasm_defined_type *types, uint32_t first,
                      const tapvm_signature **interned)
{
    uint32_t size = types[first].group_size;
    if (!ARRAY_RESERVE(&engine->types, engine->types.count + size))
        return false;
    struct defined_type **added = engine->types.items + engine->types.count;
    for (uint32_t i = 0; i < size; i++) {
        added[i] = allocate_type(&types[first + i]);
        if (!added[i]) {
            while (i-- > 0)
                free(added[i]);
            return false;
        }
        interned[first + i] = &added[i]->signature;
    }
    for (uint32_t i = 0; i < size; i++) {
        added[i]->id = (uint32_t)engine->types.count++;
        fill(added[i], &types[first + i], interned);
    }
    return true;
}

/* In the engine's set, the id of a group's first type follows its key. */
static bool intern_group(tapvm_engine *engine, const struct wasm_defined_type *types,
                         uint32_t first, uint32_t *ids, const tapvm_signature **interned)
{
    size_t key_bytes;
    uint32_t *key = wasm_group_key(types, first, ids, &key_bytes);
    if (!key)
        return false;
    engine_lock(engine);
    size_t known = engine->type_groups.count, id_word = key_bytes / sizeof(*key);
    uint32_t *group = set_add(&engine->type_groups, key, key_bytes, key_bytes + sizeof(*key));
    if (group && engine->type_groups.count > known) {
        group[id_word] = (uint32_t)engine->types.count;
        if (!add_group(engine, types, first, interned)) {
            set_remove(&engine->type_groups, group);
            group = NULL;
        }
    }
    for (uint32_t i = 0; group && i < types[first].group_size; i++) {
        ids[first + i] = group[id_word] + i;
        interned[first + i] = &engine->types.items[ids[first + i]]->signature;
    }
    engine_unlock(engine);
    free(key);
    return group;
}

bool defined_types_intern(tapvm_engine *engine, const struct wasm_defined_type *types,
                          uint32_t count, const tapvm_signature **interned)
{
    uint32_t *ids = calloc(count + 1, sizeof(*ids));
    if (!ids)
        return false;
    uint32_t first = 0;
    while (first < count && intern_group(engine, types, first, ids, interned))
        first += types[first].group_size;
    free(ids);
    return first == count;
}

void defined_types_free(tapvm_engine *engine)
{
    for (size_t i = 0; i < engine->types.count; i++)
        free(engine->types.items[i]);
    free((void *)engine->types.items);
    set_clear(&engine->type_groups);
}
