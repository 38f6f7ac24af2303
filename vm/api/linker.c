/*
 * Defines names for import, and links instances to them.
 * https://webassembly.github.io/spec/core/valid/types.html#import-subtyping
 */
#include "vm/api/linker.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/text.h"
#include "vm/api/externs.h"
#include "vm/api/host_objects.h"
#include "vm/runtime/host_call.h"
#include "vm/state/signature.h"

struct qualified_name {
    const char *module, *name; /* interned; an instance has NULL for its name */
};

/* One item, or all the exports of one instance. */
struct definition {
    struct qualified_name key;
    tapvm_extern item;
    tapvm_instance *instance;
    size_t serial;
};

struct definitions {
    struct set names, by_name;
    size_t last_serial;
};

/* NULL without memory. */
static struct definition *define(tapvm_store *store, const char *module, const char *name)
{
    if (!store->definitions)
        store->definitions = calloc(1, sizeof(*store->definitions));
    struct definitions *all = store->definitions;
    if (!all)
        return NULL;
    struct qualified_name key = {intern(&all->names, module),
                                 name ? intern(&all->names, name) : NULL};
    if (!key.module || (name && !key.name))
        return NULL;
    struct definition *definition = set_add(&all->by_name, &key, sizeof(key), sizeof(*definition));
    if (definition)
        definition->serial = ++all->last_serial;
    return definition;
}

tapvm_error *tapvm_store_define(tapvm_store *store, const char *module, const char *name,
                                tapvm_extern item)
{
    tapvm_error *error =
        module && name ? extern_check(store, item) : usage_error("a definition needs two names");
    if (!error && item.kind == TAPVM_EXTERN_MEMORY)
        error = host_keep_memory(store, memory_of(item.memory));
    if (error)
        return error;
    struct definition *definition = define(store, module, name);
    if (!definition)
        return error_out_of_memory();
    definition->item = item;
    return NULL;
}

tapvm_error *tapvm_store_define_function(tapvm_store *store, const char *module, const char *name,
                                         const char *signature, tapvm_host_function *function,
                                         void *data)
{
    tapvm_extern_type type = {.kind = TAPVM_EXTERN_FUNCTION};
    tapvm_extern item = {.kind = TAPVM_EXTERN_FUNCTION};
    tapvm_error *error = signature_parse(store->engine, signature, &type.signature);
    type.exact.definition = type.signature;
    if (!error)
        error = tapvm_callable_new(store, &type, module, name, function, data, &item.function);
    return error ?: tapvm_store_define(store, module, name, item);
}

tapvm_error *tapvm_store_define_instance(tapvm_store *store, const char *module,
                                         tapvm_instance *instance)
{
    if (instance->store != store)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the instance belongs to another store");
    struct definition *definition = define(store, module, NULL);
    if (!definition)
        return error_out_of_memory();
    definition->instance = instance;
    return NULL;
}

void definitions_free(struct definitions *definitions)
{
    if (!definitions)
        return;
    set_clear(&definitions->by_name);
    set_clear(&definitions->names);
    free(definitions);
}

/* Without a `name`, finds an instance. */
static const struct definition *find(const tapvm_store *store, struct wasm_bytes module,
                                     const struct wasm_bytes *name)
{
    const struct definitions *all = store->definitions;
    if (!all)
        return NULL;
    struct qualified_name key = {set_find(&all->names, module.data, module.size),
                                 name ? set_find(&all->names, name->data, name->size) : NULL};
    return name && !key.name ? NULL : set_find(&all->by_name, &key, sizeof(key));
}

static tapvm_error *mismatch(const char *problem)
{
    return tapvm_error_new(TAPVM_ERROR_LINK, "incompatible import type: %s", problem);
}

static tapvm_error *other_signature(const tapvm_signature *wanted, const tapvm_signature *given)
{
    char wanted_text[SIGNATURE_TEXT_SIZE];
    char given_text[SIGNATURE_TEXT_SIZE];
    if (strcmp(signature_text(wanted, wanted_text), signature_text(given, given_text)) == 0)
        return tapvm_error_new(
            TAPVM_ERROR_LINK,
            "incompatible import type: both are written (%s), but they differ in "
            "their references, supertypes or recursion groups",
            wanted_text);
    return tapvm_error_new(TAPVM_ERROR_LINK,
                           "incompatible import type: the module expects (%s), but it is (%s)",
                           wanted_text, given_text);
}

static tapvm_error *check_limits(struct wasm_limits wanted, struct wasm_limits given, uint64_t size)
{
    if (wanted.is_64_bit != given.is_64_bit)
        return mismatch(given.is_64_bit ? "it is 64-bit, and the module expects 32-bit"
                                        : "it is 32-bit, and the module expects 64-bit");
    if (wanted.is_shared != given.is_shared)
        return mismatch(given.is_shared ? "it is shared, and the module expects one that is not"
                                        : "it is not shared, and the module expects one that is");
    if (size < wanted.min)
        return mismatch("it is smaller than the module expects");
    if (wanted.has_max && (!given.has_max || given.max > wanted.max))
        return mismatch("it may grow larger than the module allows");
    return NULL;
}

static tapvm_error *link_function(tapvm_instance *instance, uint32_t index, tapvm_callable *given)
{
    tapvm_callable *callable = &instance->callables[index];
    const tapvm_signature *wanted = callable->signature, *found = given->signature;
    /* A host function runs as a part of its importer, whose memory it may want. */
    if (given->instance == instance->store->host_instance) {
        callable->function = host_function_for((struct host_function *)given->function, wanted);
        if (!callable->function)
            return error_out_of_memory();
        found = callable->signature = callable->function->signature;
    } else {
        callable->target = given;
    }
    return signature_matches(found, wanted) ? NULL : other_signature(wanted, found);
}

static tapvm_error *link_table(tapvm_instance *instance, uint32_t index, struct table *given)
{
    const struct wasm_table *wanted = &instance->module->wasm->tables[index];
    instance->tables[index] = given;
    if (!value_type_equals(given->element_type, module_value_type(instance->module, wanted->exact)))
        return mismatch("its elements have another type");
    return check_limits(wanted->limits, given->declared.limits, given->size);
}

static tapvm_error *link_memory(tapvm_instance *instance, uint32_t index, struct memory *given)
{
    instance->memories[index] = memory_retain(given);
    return check_limits(instance->module->wasm->memories[index], given->declared,
                        memory_bytes(given) / WASM_PAGE_BYTES);
}

static tapvm_error *link_global(tapvm_instance *instance, uint32_t index, const tapvm_global *given)
{
    const struct wasm_global *global = &instance->module->wasm->globals[index];
    struct value_type wanted = module_value_type(instance->module, global->exact);
    instance_global_slot(instance, index)->ref = given->value;
    instance->global_handles[index] = *given;
    if (given->is_mutable != global->is_mutable ||
        !(given->is_mutable ? value_type_equals : value_type_matches)(given->type, wanted))
        return mismatch("it has another type or mutability");
    return NULL;
}

static tapvm_error *link_tag(tapvm_instance *instance, uint32_t index,
                             const tapvm_exception_tag *given)
{
    const tapvm_signature *wanted = instance->own_tags[index].signature;
    instance->tags[index] = given;
    return wanted == given->signature ? NULL : other_signature(wanted, given->signature);
}

static tapvm_error *link_item(tapvm_instance *instance, const struct wasm_import *import,
                              tapvm_extern item)
{
    tapvm_extern_kind wanted = (tapvm_extern_kind)import->kind;
    tapvm_error *error = extern_check(instance->store, item);
    if (error)
        return error;
    if (item.kind != wanted)
        return tapvm_error_new(TAPVM_ERROR_LINK,
                               "incompatible import type: the module expects a %s, but it is a %s",
                               extern_kind_name(wanted), extern_kind_name(item.kind));
    switch (item.kind) {
    case TAPVM_EXTERN_FUNCTION:
        return link_function(instance, import->index, item.function);
    case TAPVM_EXTERN_TABLE:
        return link_table(instance, import->index, table_of(item.table));
    case TAPVM_EXTERN_MEMORY:
        return link_memory(instance, import->index, memory_of(item.memory));
    case TAPVM_EXTERN_GLOBAL:
        return link_global(instance, import->index, item.global);
    default:
        return link_tag(instance, import->index, item.tag);
    }
}

static tapvm_error *link_by_name(tapvm_instance *instance, const struct wasm_import *import)
{
    const struct definition *single = find(instance->store, import->module, &import->name);
    const struct definition *source = find(instance->store, import->module, NULL);
    const struct wasm_export *export = NULL;
    if (source && (!single || source->serial > single->serial))
        export =
            wasm_find_export(source->instance->module->wasm, import->name.data, import->name.size);
    if (!export && !single)
        return tapvm_error_new(TAPVM_ERROR_LINK,
                               "unknown import: nothing provides this %s; build the module for "
                               "WASI preview 1, or run it in a host that defines the import",
                               extern_kind_name((tapvm_extern_kind)import->kind));
    return link_item(instance, import,
                     export ? extern_of_export(source->instance, export) : single->item);
}

static tapvm_error *name_import(tapvm_error *error, const struct wasm_import *import)
{
    char *module = text_printable(import->module.data, import->module.size);
    char *name = text_printable(import->name.data, import->name.size);
    if (module && name)
        error = error_prefix(error, "import \"%s\" \"%s\"", module, name);
    free(module);
    free(name);
    return error;
}

tapvm_error *link_imports(tapvm_instance *instance, const tapvm_extern *items)
{
    const struct wasm_module *wasm = instance->module->wasm;
    for (uint32_t i = 0; i < wasm->import_count; i++) {
        tapvm_error *error = items ? link_item(instance, &wasm->imports[i], items[i])
                                   : link_by_name(instance, &wasm->imports[i]);
        if (error)
            return name_import(error, &wasm->imports[i]);
    }
    return NULL;
}
