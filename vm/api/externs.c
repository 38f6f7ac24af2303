/* Lists imports and exports with their types, and reads and writes what they stand for. */
#include "vm/api/externs.h"

#include <inttypes.h>

#include "probes/base/error.h"
#include "vm/api/host_objects.h"
#include "vm/runtime/bulk.h"

_Static_assert((int)TAPVM_EXTERN_FUNCTION == WASM_FUNCTION && (int)TAPVM_EXTERN_TAG == WASM_TAG,
               "both are in the binary format's order");

const char *extern_kind_name(tapvm_extern_kind kind)
{
    static const char *const names[] = {"function", "table", "memory", "global", "tag"};
    return names[kind];
}

static const tapvm_store *owner_of(tapvm_extern item, const tapvm_store *otherwise)
{
    switch (item.kind) {
    case TAPVM_EXTERN_FUNCTION:
        return item.function->instance->store;
    case TAPVM_EXTERN_TABLE:
        return table_of(item.table)->store;
    case TAPVM_EXTERN_GLOBAL:
        return item.global->store;
    case TAPVM_EXTERN_TAG:
        return item.tag->store;
    default:
        return otherwise;
    }
}

tapvm_error *extern_check(const tapvm_store *store, tapvm_extern item)
{
    if (item.kind > TAPVM_EXTERN_TAG)
        return usage_error("%u is no tapvm_extern_kind", item.kind);
    if (!item.function)
        return usage_error("the %s is NULL", extern_kind_name(item.kind));
    if (owner_of(item, store) != store)
        return usage_error("the %s belongs to another store", extern_kind_name(item.kind));
    return NULL;
}

/* Types */

static tapvm_extern_type type_with_signature(tapvm_extern_kind kind,
                                             const tapvm_signature *interned)
{
    return (tapvm_extern_type){.kind = kind, .signature = interned, .exact.definition = interned};
}

static tapvm_extern_type type_with_values(tapvm_extern_kind kind, struct value_type type)
{
    return (tapvm_extern_type){.kind = kind,
                               .type = wasm_erase(type.shape),
                               .exact = {.definition = type.defined, .shape = type.shape}};
}

static tapvm_limits public_limits(struct wasm_limits limits, uint64_t min)
{
    return (tapvm_limits){.min = min,
                          .max = limits.max,
                          .has_max = limits.has_max,
                          .is_64_bit = limits.is_64_bit,
                          .is_shared = limits.is_shared};
}

static tapvm_extern_type type_in_module(const tapvm_module *module, enum wasm_extern_kind kind,
                                        uint32_t index)
{
    const struct wasm_module *wasm = module->wasm;
    tapvm_extern_type type = {.kind = (tapvm_extern_kind)kind};
    switch (kind) {
    case WASM_FUNCTION:
        return type_with_signature(type.kind, module->signatures[wasm->functions[index].type]);
    case WASM_TAG:
        return type_with_signature(type.kind, module->signatures[wasm->tags[index]]);
    case WASM_TABLE:
        type = type_with_values(type.kind, module_value_type(module, wasm->tables[index].exact));
        type.limits = public_limits(wasm->tables[index].limits, wasm->tables[index].limits.min);
        return type;
    case WASM_MEMORY:
        type.limits = public_limits(wasm->memories[index], wasm->memories[index].min);
        return type;
    default:
        type = type_with_values(type.kind, module_value_type(module, wasm->globals[index].exact));
        type.is_mutable = wasm->globals[index].is_mutable;
        return type;
    }
}

tapvm_extern_type tapvm_extern_type_of(tapvm_extern item)
{
    tapvm_extern_type type = {.kind = item.kind};
    switch (item.kind) {
    case TAPVM_EXTERN_FUNCTION:
        return type_with_signature(item.kind, item.function->signature);
    case TAPVM_EXTERN_TAG:
        return type_with_signature(item.kind, item.tag->signature);
    case TAPVM_EXTERN_TABLE: {
        const struct table *table = table_of(item.table);
        type = type_with_values(item.kind, table->element_type);
        type.limits = public_limits(table->declared.limits, table->size);
        return type;
    }
    case TAPVM_EXTERN_MEMORY: {
        const struct memory *memory = memory_of(item.memory);
        type.limits = public_limits(memory->declared, memory_bytes(memory) / WASM_PAGE_BYTES);
        return type;
    }
    default:
        type = type_with_values(item.kind, item.global->type);
        type.is_mutable = item.global->is_mutable;
        return type;
    }
}

/* Imports and exports */

uint32_t tapvm_module_import_count(const tapvm_module *module)
{
    return module->wasm->import_count;
}

uint32_t tapvm_module_export_count(const tapvm_module *module)
{
    return module->wasm->export_count;
}

bool tapvm_module_import(const tapvm_module *module, uint32_t index, tapvm_import *import)
{
    if (index >= module->wasm->import_count)
        return false;
    const struct wasm_import *found = &module->wasm->imports[index];
    *import = (tapvm_import){.module = (const char *)found->module.data,
                             .module_size = found->module.size,
                             .name = (const char *)found->name.data,
                             .name_size = found->name.size,
                             .type = type_in_module(module, found->kind, found->index)};
    return true;
}

bool tapvm_module_export(const tapvm_module *module, uint32_t index, tapvm_export *described)
{
    if (index >= module->wasm->export_count)
        return false;
    const struct wasm_export *found = &module->wasm->exports[index];
    *described = (tapvm_export){.name = (const char *)found->name.data,
                                .name_size = found->name.size,
                                .type = type_in_module(module, found->kind, found->index)};
    return true;
}

/* An imported global has its handle from the link. */
static tapvm_global *global_handle(tapvm_instance *instance, uint32_t index)
{
    const struct wasm_global *global = &instance->module->wasm->globals[index];
    tapvm_global *handle = &instance->global_handles[index];
    if (!handle->store)
        *handle = (tapvm_global){.store = instance->store,
                                 .value = instance_global(instance, index),
                                 .type = module_value_type(instance->module, global->exact),
                                 .is_mutable = global->is_mutable};
    return handle;
}

tapvm_extern extern_of_export(tapvm_instance *instance, const struct wasm_export *export)
{
    tapvm_extern item = {.kind = (tapvm_extern_kind) export->kind};
    if (export->kind == WASM_FUNCTION)
        item.function = instance->callables[export->index].target;
    else if (export->kind == WASM_TABLE)
        item.table = (tapvm_table *)instance->tables[export->index];
    else if (export->kind == WASM_MEMORY)
        item.memory = (tapvm_memory *)instance->memories[export->index];
    else if (export->kind == WASM_GLOBAL)
        item.global = global_handle(instance, export->index);
    else
        item.tag = instance->tags[export->index];
    return item;
}

bool tapvm_instance_export(tapvm_instance *instance, const char *name, size_t name_size,
                           tapvm_extern *item)
{
    const struct wasm_export *export = wasm_find_export(instance->module->wasm, name, name_size);
    if (export)
        *item = extern_of_export(instance, export);
    return export != NULL;
}

/* Contents */

uint8_t *tapvm_memory_data(const tapvm_memory *memory, size_t *size)
{
    *size = memory_bytes(memory_of(memory));
    return memory_of(memory)->base;
}

tapvm_error *tapvm_memory_grow(tapvm_memory *memory, uint64_t pages, uint64_t *old_pages)
{
    uint64_t old_bytes = memory_grow(memory_of(memory), pages);
    if (old_bytes == MEMORY_GROW_FAILED)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "the memory cannot grow by %" PRIu64 " pages; it has %" PRIu64
                               ", and may have %" PRIu64,
                               pages, memory_bytes(memory_of(memory)) / WASM_PAGE_BYTES,
                               memory_of(memory)->limit_bytes / WASM_PAGE_BYTES);
    if (old_pages)
        *old_pages = old_bytes / WASM_PAGE_BYTES;
    return NULL;
}

uint64_t tapvm_table_size(const tapvm_table *table)
{
    return table_of(table)->size;
}

static tapvm_error *check_index(const struct table *table, uint64_t index)
{
    return index < table->size ? NULL
                               : usage_error("there is no element %" PRIu64 " in a table of %u",
                                             index, table->size);
}

tapvm_error *tapvm_table_get(const tapvm_table *table, uint64_t index, tapvm_value *value)
{
    const struct table *own = table_of(table);
    tapvm_error *error = check_index(own, index);
    if (!error)
        *value = slot_to_value(&(union slot){.ref = own->items[index]}, own->declared.type);
    return error;
}

tapvm_error *tapvm_table_set(tapvm_table *table, uint64_t index, const tapvm_value *value)
{
    struct table *own = table_of(table);
    union slot slot;
    tapvm_error *error =
        check_index(own, index) ?: host_value_take(own->store, value, own->element_type, &slot);
    if (!error)
        own->items[index] = slot.ref;
    return error;
}

tapvm_error *tapvm_table_grow(tapvm_table *table, uint64_t count, const tapvm_value *value)
{
    struct table *own = table_of(table);
    union slot slot;
    tapvm_error *error = host_value_take(own->store, value, own->element_type, &slot);
    if (error || table_grow(own->store, own, slot.ref, count))
        return error;
    return tapvm_error_new(TAPVM_ERROR_LIMIT,
                           "a table of %u elements cannot get %" PRIu64 " more, within its maximum "
                           "and the limit of %u in all of a store's tables",
                           own->size, count, STORE_MAX_TABLE_ELEMENTS);
}

tapvm_value tapvm_global_get(const tapvm_global *global)
{
    return slot_to_value(global->value, wasm_erase(global->type.shape));
}

tapvm_error *tapvm_global_set(tapvm_global *global, const tapvm_value *value)
{
    return global->is_mutable ? host_value_take(global->store, value, global->type, global->value)
                              : usage_error("the global is immutable");
}
