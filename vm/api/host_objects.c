/* Makes objects from the types that a host writes, or takes from a module's imports. */
#include "vm/api/host_objects.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/api/externs.h"
#include "vm/heap/references.h"
#include "vm/native/native_abi.h"
#include "vm/runtime/host_call.h"
#include "vm/state/host_object.h"
#include "vm/state/signature.h"

/* Zeroed. NULL without memory. */
static struct host_object *add_object(tapvm_store *store, tapvm_extern_kind kind)
{
    struct host_object *object = calloc(1, sizeof(*object));
    if (object) {
        object->kind = kind;
        object->next = store->host_objects;
        store->host_objects = object;
    }
    return object;
}

static void free_newest_object(tapvm_store *store)
{
    struct host_object *object = store->host_objects;
    store->host_objects = object->next;
    if (object->kind == TAPVM_EXTERN_FUNCTION)
        host_function_free((struct host_function *)object->callable.function);
    else if (object->kind == TAPVM_EXTERN_TABLE)
        free((void *)object->table.items);
    else if (object->kind == TAPVM_EXTERN_MEMORY)
        memory_release(object->memory);
    free(object);
}

void host_objects_free(tapvm_store *store)
{
    while (store->host_objects)
        free_newest_object(store);
    free(store->host_instance);
}

/* Types and values */

static tapvm_error *check_kind(const tapvm_extern_type *type, tapvm_extern_kind kind)
{
    return type && type->kind == kind
               ? NULL
               : usage_error("the type is not that of a %s", extern_kind_name(kind));
}

static tapvm_error *check_types(const tapvm_type *types, uint32_t count)
{
    if (count > WASM_MAX_ARITY)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "more than %u parameters or results",
                               WASM_MAX_ARITY);
    for (uint32_t i = 0; i < count; i++)
        if (types[i] > TAPVM_EXNREF)
            return usage_error("%u is no tapvm_type", types[i]);
    return NULL;
}

/* In both, `exact` counts only while it agrees with the members that the host may have changed. */

static tapvm_error *take_signature(tapvm_store *store, const tapvm_extern_type *type,
                                   const tapvm_signature **interned)
{
    const tapvm_signature *given = *interned = type->signature;
    if (!given)
        return usage_error("the type has no signature");
    if (type->exact.definition == given)
        return NULL;
    tapvm_error *error = check_types(given->parameters, given->parameter_count)
                             ?: check_types(given->results, given->result_count);
    if (error)
        return error;
    *interned = signature_intern(store->engine, given);
    return *interned ? NULL : error_out_of_memory();
}

static struct value_type value_type_of(const tapvm_extern_type *type)
{
    if (wasm_erase(type->exact.shape) != type->type)
        return (struct value_type){.shape = type->type};
    return (struct value_type){.shape = type->exact.shape, .defined = type->exact.definition};
}

static tapvm_error *take_limits(const tapvm_limits *given, enum wasm_extern_kind kind,
                                struct wasm_limits *limits)
{
    *limits = (struct wasm_limits){.min = given->min,
                                   .max = given->has_max ? given->max : 0,
                                   .has_max = given->has_max,
                                   .is_64_bit = given->is_64_bit,
                                   .is_shared = given->is_shared};
    if (memcmp(given->reserved, (tapvm_limits){0}.reserved, sizeof given->reserved) != 0)
        return usage_error("the limits' reserved bytes must be zero");
    const char *problem = wasm_limits_problem(*limits, kind);
    return problem ? usage_error("%s", problem) : NULL;
}

tapvm_error *host_value_take(tapvm_store *store, const tapvm_value *value, struct value_type type,
                             union slot *slot)
{
    tapvm_type erased = wasm_erase(type.shape);
    tapvm_value given = value ? *value : slot_to_value(&(union slot){.v128 = {0}}, erased);
    if (given.type != erased)
        return usage_error("the value must be %s", type_name(erased));
    const char *problem = type_is_reference(erased) ? value_problem(store, &given, type) : NULL;
    if (problem)
        return usage_error("the value is %s", problem);
    slot_from_value(slot, &given, erased);
    return NULL;
}

/* Objects */

/* Every frame has an instance. This one serves a host function that runs without an importer. */
static tapvm_instance *host_instance(tapvm_store *store)
{
    static struct wasm_module empty_wasm;
    static tapvm_module empty_module = {.wasm = &empty_wasm};
    static struct memory *no_memories[1];
    if (!store->host_instance && (store->host_instance = malloc(sizeof(tapvm_instance))))
        *store->host_instance = (tapvm_instance){.store = store,
                                                 .module = &empty_module,
                                                 .memories = no_memories,
                                                 .helpers = native_helpers};
    return store->host_instance;
}

tapvm_error *tapvm_callable_new(tapvm_store *store, const tapvm_extern_type *type,
                                const char *module, const char *name, tapvm_host_function *function,
                                void *data, tapvm_callable **callable)
{
    const tapvm_signature *signature = NULL;
    tapvm_error *error =
        check_kind(type, TAPVM_EXTERN_FUNCTION) ?: take_signature(store, type, &signature);
    if (error)
        return error;
    if (!module || !name || !function)
        return usage_error("a host function needs its two names, and a function to call");
    return host_callable_adopt(store, host_function_new(module, name, signature, function, data),
                               callable);
}

tapvm_error *host_callable_adopt(tapvm_store *store, struct host_function *host,
                                 tapvm_callable **callable)
{
    struct host_object *object =
        host && host_instance(store) ? add_object(store, TAPVM_EXTERN_FUNCTION) : NULL;
    if (!object) {
        host_function_free(host);
        return error_out_of_memory();
    }
    *callable = &object->callable;
    **callable = (tapvm_callable){.native = (const uint8_t *)native_call_stub,
                                  .function = &host->function,
                                  .instance = store->host_instance,
                                  .signature = host->function.signature,
                                  .target = *callable};
    return NULL;
}

tapvm_error *host_keep_memory(tapvm_store *store, struct memory *memory)
{
    struct host_object *object = add_object(store, TAPVM_EXTERN_MEMORY);
    if (!object)
        return error_out_of_memory();
    object->memory = memory_retain(memory);
    return NULL;
}

tapvm_error *tapvm_memory_new(tapvm_store *store, const tapvm_limits *limits, tapvm_memory **memory)
{
    struct wasm_limits own;
    struct memory *made = NULL;
    tapvm_error *error = take_limits(limits, WASM_MEMORY, &own)
                             ?: memory_new(own, store_memory_limit(store), NULL, &made);
    if (!error)
        error = host_keep_memory(store, made);
    if (!error)
        *memory = (tapvm_memory *)made;
    memory_release(made);
    return error;
}

tapvm_error *tapvm_table_new(tapvm_store *store, const tapvm_extern_type *type,
                             const tapvm_value *value, tapvm_table **table)
{
    struct wasm_limits limits = {0};
    tapvm_error *error =
        check_kind(type, TAPVM_EXTERN_TABLE) ?: take_limits(&type->limits, WASM_TABLE, &limits);
    if (error)
        return error;
    if (type->type < TAPVM_FUNCREF || type->type > TAPVM_EXNREF)
        return usage_error("a table holds references");
    struct host_object *object = add_object(store, TAPVM_EXTERN_TABLE);
    if (!object)
        return error_out_of_memory();
    object->table = (struct table){.items = calloc(1, sizeof(void *)),
                                   .declared = {.type = type->type, .limits = limits},
                                   .element_type = value_type_of(type),
                                   .store = store};
    tapvm_table *handle = (tapvm_table *)&object->table;
    error =
        object->table.items ? tapvm_table_grow(handle, limits.min, value) : error_out_of_memory();
    if (error)
        free_newest_object(store);
    else
        *table = handle;
    return error;
}

tapvm_error *tapvm_global_new(tapvm_store *store, const tapvm_extern_type *type,
                              const tapvm_value *value, tapvm_global **global)
{
    union slot slot = {.v128 = {0}};
    tapvm_error *error = check_kind(type, TAPVM_EXTERN_GLOBAL) ?: check_types(&type->type, 1);
    if (!error)
        error = host_value_take(store, value, value_type_of(type), &slot);
    if (error)
        return error;
    struct host_object *object = add_object(store, TAPVM_EXTERN_GLOBAL);
    if (!object)
        return error_out_of_memory();
    object->value = slot;
    object->global = (tapvm_global){.store = store,
                                    .value = &object->value,
                                    .type = value_type_of(type),
                                    .is_mutable = type->is_mutable};
    *global = &object->global;
    return NULL;
}

tapvm_error *tapvm_exception_tag_new(tapvm_store *store, const tapvm_extern_type *type,
                                     const tapvm_exception_tag **tag)
{
    const tapvm_signature *signature = NULL;
    tapvm_error *error =
        check_kind(type, TAPVM_EXTERN_TAG) ?: take_signature(store, type, &signature);
    if (error)
        return error;
    if (signature->result_count)
        return usage_error("a tag's signature has no results");
    struct host_object *object = add_object(store, TAPVM_EXTERN_TAG);
    if (!object)
        return error_out_of_memory();
    object->tag = (tapvm_exception_tag){.signature = signature, .store = store};
    *tag = &object->tag;
    return NULL;
}
