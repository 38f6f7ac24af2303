/*
 * Instantiation, and an instance's exports.
 * https://webassembly.github.io/spec/core/exec/modules.html#instantiation
 */
#include "vm/api/instance_api.h"

#include <inttypes.h>
#include <stdlib.h>

#include "probes/base/error.h"
#include "vm/api/linker.h"
#include "vm/code/compiled.h"
#include "vm/heap/heap.h"
#include "vm/native/native_abi.h"
#include "vm/runtime/bulk.h"
#include "vm/runtime/go_calls.h"
#include "vm/runtime/go_guest.h"
#include "vm/runtime/objects/initializers.h"
#include "vm/runtime/trap.h"
#include "vm/state/memory_template.h"
#include "vm/state/os_thread.h"

static struct table *own_table(tapvm_instance *instance, uint32_t index)
{
    return (struct table *)((char *)instance +
                            instance_table_offset(instance->module->wasm, index));
}

static void release_memories(tapvm_instance *instance)
{
    for (uint32_t i = 0; instance->memories && i < instance->module->wasm->memory_count; i++) {
        struct memory *memory = instance->memories[i];
        const tapvm_instance *reporter = instance;
        if (memory)
            atomic_compare_exchange_strong(&memory->reporter, &reporter, NULL);
        memory_release(memory);
    }
    free((void *)instance->memories);
}

void instance_free(tapvm_instance *instance)
{
    engine_lock(instance->module->engine);
    LIST_REMOVE(instance, module_link);
    engine_unlock(instance->module->engine);
    if (instance->tally)
        tapvm_counters_free(instance->tally);
    for (uint32_t i = 0; i < instance->module->wasm->table_count; i++) {
        instance->store->table_elements -= own_table(instance, i)->size;
        free((void *)own_table(instance, i)->items);
    }
    release_memories(instance);
    go_calls_free(instance);
    free((void *)instance->tables);
    free((void *)instance->tags);
    free(instance->own_tags);
    free(instance->global_handles);
    for (uint32_t i = 0; instance->element_values && i < instance->module->wasm->element_count; i++)
        free((void *)instance->element_values[i]);
    free((void *)instance->element_values);
    free(instance->is_element_dropped);
    free(instance->is_data_dropped);
    tapvm_module *module = instance->module;
    memory_template_give(module->instance_template, instance, instance_bytes(module->wasm));
    tapvm_module_free(module);
}

static void make_callables(tapvm_instance *instance)
{
    tapvm_module *module = instance->module;
    engine_lock(module->engine);
    LIST_INSERT_HEAD(&module->instances, instance, module_link);
    for (uint32_t i = 0; i < module->wasm->function_count; i++) {
        struct function *function = &module->functions[i];
        instance->callables[i] = (tapvm_callable){.native = compiled_entry_point(function),
                                                  .function = function,
                                                  .instance = instance,
                                                  .signature = function->signature,
                                                  .target = &instance->callables[i]};
    }
    engine_unlock(module->engine);
}

static tapvm_instance *allocate(tapvm_store *store, tapvm_module *module)
{
    const struct wasm_module *wasm = module->wasm;
    tapvm_instance *instance =
        memory_template_take(module->instance_template, instance_bytes(wasm));
    if (!instance)
        return NULL;
    instance->store = store;
    instance->module = module;
    instance->helpers = native_helpers;
    instance->signatures = module->signatures;
    module->references++;
    make_callables(instance);
    instance->tables = calloc(wasm->table_count + 1, sizeof(struct table *));
    instance->memories = calloc(wasm->memory_count + 1, sizeof(struct memory *));
    instance->global_handles = calloc(wasm->global_count + 1, sizeof(tapvm_global));
    instance->is_element_dropped = calloc(wasm->element_count + 1, sizeof(bool));
    instance->element_values = calloc(wasm->element_count + 1, sizeof(void **));
    instance->is_data_dropped = calloc(wasm->data_count + 1, sizeof(bool));
    if (!instance->tables || !instance->memories || !instance->global_handles ||
        !instance->is_element_dropped || !instance->element_values || !instance->is_data_dropped) {
        instance_free(instance);
        return NULL;
    }
    return instance;
}

static tapvm_error *make_tables(tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    for (uint32_t i = wasm->imported[WASM_TABLE]; i < wasm->table_count; i++) {
        struct table *table = instance->tables[i] = own_table(instance, i);
        table->store = instance->store;
        table->declared = wasm->tables[i];
        table->element_type = module_value_type(instance->module, table->declared.exact);
        uint64_t size = table->declared.limits.min;
        if (size > STORE_MAX_TABLE_ELEMENTS - instance->store->table_elements)
            return tapvm_error_new(TAPVM_ERROR_LIMIT,
                                   "table %u has %" PRIu64
                                   " elements; the limit is %u in all tables together",
                                   i, size, STORE_MAX_TABLE_ELEMENTS);
        table->items = calloc(size + 1, sizeof(void *));
        if (!table->items)
            return error_out_of_memory();
        table->capacity = table->size = size;
        instance->store->table_elements += size;
    }
    return NULL;
}

static tapvm_error *make_memories(tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    for (uint32_t i = wasm->imported[WASM_MEMORY]; i < wasm->memory_count; i++) {
        tapvm_error *error =
            memory_new(wasm->memories[i], store_memory_limit(instance->store),
                       i == 0 ? instance->module->memory_template : NULL, &instance->memories[i]);
        if (error)
            return error;
        if (instance_memory_bytes(instance) > store_memory_limit(instance->store))
            return tapvm_error_new(TAPVM_ERROR_LIMIT,
                                   "the module's memories together start with more than the limit "
                                   "of %" PRIu64 " bytes; raise the limit",
                                   store_memory_limit(instance->store));
    }
    if (!heap_leaves_room(instance->store, instance_memory_bytes(instance)))
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "the module's memories and the store's heap together pass the limit "
                               "of %" PRIu64 " bytes; raise the limit",
                               store_memory_limit(instance->store));
    for (uint32_t i = 0; i < wasm->memory_count; i++)
        instance_reports_memory(instance, i);
    instance->memory = instance->memories[0];
    instance->memory_base = instance->memory ? instance->memory->base : NULL;
    return NULL;
}

static tapvm_error *make_tags(tapvm_instance *instance)
{
    const tapvm_module *module = instance->module;
    uint32_t count = module->wasm->tag_count;
    instance->tags = calloc(count + 1, sizeof(void *));
    instance->own_tags = calloc(count + 1, sizeof(*instance->own_tags));
    if (!instance->tags || !instance->own_tags)
        return error_out_of_memory();
    for (uint32_t i = 0; i < count; i++) {
        instance->own_tags[i] =
            (tapvm_exception_tag){.signature = module->signatures[module->wasm->tags[i]],
                                  .instance = instance,
                                  .store = instance->store,
                                  .index = i};
        instance->tags[i] = &instance->own_tags[i];
    }
    return NULL;
}

static tapvm_error *make_counters(tapvm_instance *instance)
{
    const tapvm_module *module = instance->module;
    uint64_t *compiled = (uint64_t *)((char *)instance + instance_counter_offset(module->wasm, 0));
    /* Most likely this thread will run it, and then the counters need not be handed over. */
    uint32_t thread = instance->store->thread ?: os_thread_id();
    tapvm_error *error =
        tapvm_counters_new_with_array(module->unit, thread, compiled, &instance->tally);
    for (tapvm_tier tier = TAPVM_INTERPRETED; !error && tier <= TAPVM_COMPILED; tier++)
        instance->counters[tier] = tapvm_counters_array(instance->tally, tier);
    return error;
}

/* All that can fail without a trace, before any other instance can see this one. */
static tapvm_error *prepare(tapvm_instance *instance, const tapvm_extern *imports)
{
    tapvm_error *error = make_tags(instance);
    if (!error)
        error = link_imports(instance, imports);
    if (!error)
        error = make_tables(instance);
    if (!error)
        error = make_memories(instance);
    if (!error && TAPVM_PROBES)
        error = make_counters(instance);
    return error;
}

static tapvm_error *apply_element(tapvm_instance *instance, uint32_t index)
{
    const struct wasm_element *element = &instance->module->wasm->elements[index];
    union slot offset;
    tapvm_error *error = evaluate_constant(instance, &element->offset, &offset);
    if (error || table_init(instance, element->table, index, offset.bits, 0, element->item_count))
        return error;
    return trap_error(TRAP_TABLE_BOUNDS);
}

static tapvm_error *apply_data(tapvm_instance *instance, uint32_t index)
{
    const struct wasm_data *data = &instance->module->wasm->datas[index];
    if (memory_template_holds(instance->module->memory_template, data))
        return NULL;
    union slot offset;
    tapvm_error *error = evaluate_constant(instance, &data->offset, &offset);
    if (error || memory_init_from(instance, data->memory, index, offset.bits, 0, data->bytes.size))
        return error;
    return trap_error(TRAP_MEMORY_BOUNDS);
}

static tapvm_error *apply_segments(tapvm_instance *instance)
{
    const struct wasm_module *wasm = instance->module->wasm;
    for (uint32_t i = 0; i < wasm->element_count; i++) {
        tapvm_error *error =
            wasm->elements[i].mode == WASM_ACTIVE ? apply_element(instance, i) : NULL;
        if (error)
            return error;
        instance->is_element_dropped[i] = wasm->elements[i].mode != WASM_PASSIVE;
    }
    for (uint32_t i = 0; i < wasm->data_count; i++) {
        tapvm_error *error = wasm->datas[i].mode == WASM_ACTIVE ? apply_data(instance, i) : NULL;
        if (error)
            return error;
        instance->is_data_dropped[i] = wasm->datas[i].mode != WASM_PASSIVE;
    }
    return NULL;
}

static tapvm_error *instantiate(tapvm_store *store, tapvm_module *module,
                                const tapvm_extern *imports, tapvm_instance **made)
{
    if (module->engine != store->engine)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "the module and the store have different engines");
    tapvm_instance *instance = allocate(store, module);
    if (!instance)
        return error_out_of_memory();
    tapvm_error *error = prepare(instance, imports);
    if (error) {
        instance_free(instance);
        return error;
    }

    /* From here on an imported table may hold its functions, so it stays even if it traps. */
    instance->next = store->instances;
    store->instances = instance;
    store_arm(store);
    error = run_initializers(instance);
    go_guest_adopt(instance);
    if (!error)
        error = apply_segments(instance);
    if (instance->memory) {
        instance->has_filled_memory = true;
        tapvm_memories_changed();
    }
    if (error) {
        tapvm_fire_trap(store->engine->instrumenter, error, NULL, 0);
        tapvm_fire_guest_end(&(tapvm_guest_end){
            .size = sizeof(tapvm_guest_end), .unit = module->unit, .error = error});
    } else if (module->wasm->has_start) {
        error = tapvm_call(instance->callables[module->wasm->start].target, NULL, 0, NULL, 0);
    }
    if (!error)
        *made = instance;
    return error;
}

tapvm_error *tapvm_instantiate(tapvm_store *store, tapvm_module *module, tapvm_instance **instance)
{
    return instantiate(store, module, NULL, instance);
}

tapvm_error *tapvm_instantiate_with(tapvm_store *store, tapvm_module *module,
                                    const tapvm_extern *imports, size_t import_count,
                                    tapvm_instance **instance)
{
    size_t given = imports ? import_count : 0;
    if (given != module->wasm->import_count)
        return usage_error("the module has %u imports, but %zu were given",
                           module->wasm->import_count, given);
    return instantiate(store, module, imports, instance);
}

tapvm_store *tapvm_instance_store(const tapvm_instance *instance)
{
    return instance->store;
}

tapvm_callable *tapvm_instance_function(tapvm_instance *instance, const char *name,
                                        size_t name_size)
{
    const struct wasm_export *export = wasm_find_export(instance->module->wasm, name, name_size);
    return export && export->kind == WASM_FUNCTION ? instance->callables[export->index].target
                                                   : NULL;
}

bool tapvm_instance_global(const tapvm_instance *instance, const char *name, size_t name_size,
                           tapvm_value *value)
{
    const struct wasm_module *wasm = instance->module->wasm;
    const struct wasm_export *export = wasm_find_export(wasm, name, name_size);
    if (!export || export->kind != WASM_GLOBAL)
        return false;
    *value =
        slot_to_value(instance_global(instance, export->index), wasm->globals[export->index].type);
    return true;
}

uint8_t *tapvm_instance_memory(const tapvm_instance *instance, size_t *size)
{
    const struct memory *memory = instance_main_memory(instance);
    *size = memory ? memory_bytes(memory) : 0;
    return memory ? memory->base : NULL;
}
