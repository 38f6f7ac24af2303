/*
 * Defines names for import, and links instances to them.
 * https://webassembly.github.io/spec/core/valid/types.html#import-subtyping
 */
#include "vm/api/linker.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/base/text.h"
#include "vm/runtime/host_call.h"
#include "vm/state/signature.h"

struct qualified_name {
    const char *module, *name; /* interned; an instance has NULL for its name */
};

/* One host function, or all the exports of one instance. */
struct definition {
    struct qualified_name key;
    struct host_function *host;
    tapvm_instance *instance;
    size_t serial;
};

struct definitions {
    struct set names, by_name;
    ARRAY(struct host_function *)
    hosts; /* hidden ones stay, since instances may have imported them */
    size_t last_serial;
};

/* Also makes room in `hosts`. NULL without memory. */
static struct definition *define(tapvm_store *store, const char *module, const char *name)
{
    if (!store->definitions)
        store->definitions = calloc(1, sizeof(*store->definitions));
    struct definitions *all = store->definitions;
    if (!all || !ARRAY_RESERVE(&all->hosts, all->hosts.count + 1))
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

tapvm_error *tapvm_store_define_function(tapvm_store *store, const char *module, const char *name,
                                         const char *signature, tapvm_host_function *function,
                                         void *data)
{
    struct host_function *host;
    tapvm_error *error =
        host_function_new(store->engine, module, name, signature, function, data, &host);
    if (error)
        return error;
    struct definition *definition = define(store, module, name);
    if (!definition) {
        host_function_free(host);
        return error_out_of_memory();
    }
    definition->host = store->definitions->hosts.items[store->definitions->hosts.count++] = host;
    return NULL;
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
    for (size_t i = 0; i < definitions->hosts.count; i++)
        host_function_free(definitions->hosts.items[i]);
    free((void *)definitions->hosts.items);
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

static const char *const kind_names[] = {"function", "table", "memory", "global", "tag"};

static tapvm_error *mismatch(const char *problem)
{
    return tapvm_error_new(TAPVM_ERROR_LINK, "incompatible import type: %s", problem);
}

static tapvm_error *check_signature(const tapvm_signature *wanted, const tapvm_signature *given)
{
    if (signature_matches(given, wanted))
        return NULL;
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

static tapvm_error *check_global(const tapvm_module *module, uint32_t index,
                                 struct value_type given, bool is_mutable)
{
    const struct wasm_global *global = &module->wasm->globals[index];
    struct value_type wanted = module_value_type(module, global->exact);
    if (is_mutable != global->is_mutable ||
        !(is_mutable ? value_type_equals(given, wanted) : value_type_matches(given, wanted)))
        return mismatch("it has another type or mutability");
    return NULL;
}

static tapvm_error *link_memory(tapvm_instance *instance, uint32_t index, struct memory *memory)
{
    instance->memories[index] = memory_retain(memory);
    return check_limits(instance->module->wasm->memories[index], memory->declared,
                        memory_bytes(memory) / WASM_PAGE_BYTES);
}

static tapvm_error *link_export(tapvm_instance *instance, uint32_t index, tapvm_instance *source,
                                const struct wasm_export *export)
{
    const struct wasm_module *wasm = instance->module->wasm;
    switch (export->kind) {
    case WASM_FUNCTION: {
        tapvm_callable *target = source->callables[export->index].target;
        instance->callables[index].target = target;
        return check_signature(instance->callables[index].signature, target->signature);
    }
    case WASM_TABLE: {
        struct table *table = instance->tables[index] = source->tables[export->index];
        if (!value_type_equals(table->element_type,
                               module_value_type(instance->module, wasm->tables[index].exact)))
            return mismatch("its elements have another type");
        return check_limits(wasm->tables[index].limits, table->declared.limits, table->size);
    }
    case WASM_TAG:
        instance->tags[index] = source->tags[export->index];
        return check_signature(instance->own_tags[index].signature,
                               instance->tags[index]->signature);
    case WASM_MEMORY:
        return link_memory(instance, index, source->memories[export->index]);
    default: {
        const struct wasm_global *given = &source->module->wasm->globals[export->index];
        instance_global_slot(instance, index)->ref = instance_global(source, export->index);
        return check_global(instance->module, index,
                            module_value_type(source->module, given->exact), given->is_mutable);
    }
    }
}

static tapvm_error *link_import(tapvm_instance *instance, const struct wasm_import *import)
{
    const struct definition *host = find(instance->store, import->module, &import->name);
    const struct definition *source = find(instance->store, import->module, NULL);
    const struct wasm_export *export = NULL;
    if (source && (!host || source->serial > host->serial))
        export =
            wasm_find_export(source->instance->module->wasm, import->name.data, import->name.size);
    if (!export && !host)
        return tapvm_error_new(TAPVM_ERROR_LINK,
                               "unknown import: nothing provides this %s; build the module for "
                               "WASI preview 1, or run it in a host that defines the import",
                               kind_names[import->kind]);

    enum wasm_extern_kind kind = export ? export->kind : WASM_FUNCTION;
    if (kind != import->kind)
        return tapvm_error_new(TAPVM_ERROR_LINK,
                               "incompatible import type: the module expects a %s, but it is a %s",
                               kind_names[import->kind], kind_names[kind]);
    if (export)
        return link_export(instance, import->index, source->instance, export);
    tapvm_callable *callable = &instance->callables[import->index];
    callable->function = host_function_for(host->host, callable->signature);
    if (!callable->function)
        return error_out_of_memory();
    return check_signature(callable->signature, callable->function->signature);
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

tapvm_error *link_imports(tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    for (uint32_t i = 0; i < wasm->import_count; i++) {
        tapvm_error *error = link_import(instance, &wasm->imports[i]);
        if (error)
            return name_import(error, &wasm->imports[i]);
    }
    return NULL;
}
