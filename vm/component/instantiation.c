/* Takes a component's steps. Linking has left nothing to decide or to check. */
#include "probes/base/error.h"
#include "vm/api/host_objects.h"
#include "vm/component/call_tracing.h"
#include "vm/component/canonical_calls.h"
#include "vm/component/handles.h"

static tapvm_error *take_step(struct component_instance *instance, size_t index,
                              tapvm_extern *imports)
{
    const tapvm_component *component = instance->component;
    const struct component_step *step = &component->wasm->steps.items[index];
    struct made_item *made = &instance->made[index];
    *made = (struct made_item){.owner = instance, .step = step};
    if (step->kind == STEP_INSTANTIATE) {
        for (uint32_t i = 0; i < step->import_count; i++)
            imports[i] = instance->made[step->imports[i]].item;
        return tapvm_instantiate_with(instance->store, component->modules[step->index], imports,
                                      step->import_count, &made->core_instance);
    }
    if (step->kind == STEP_EXPORT) {
        tapvm_instance_export(instance->made[step->index].core_instance,
                              (const char *)step->name.data, step->name.size, &made->item);
        return NULL;
    }
    const struct prepared_function *prepared = &component->prepared[index];
    made->item.kind = TAPVM_EXTERN_FUNCTION;
    struct host_function *host =
        host_function_new_lifted(prepared->interface, prepared->name, prepared->signature,
                                 canonical_function, made, &canonical_lifter);
    return host_callable_adopt(instance->store, host, &made->item.function);
}

tapvm_error *component_instantiate(const tapvm_component *component, tapvm_store *store,
                                   void *context, struct component_instance **instance)
{
    const struct wasm_component *wasm = component->wasm;
    size_t made_bytes = wasm->steps.count * sizeof(struct made_item);
    size_t inner_bytes = wasm->parents.count * sizeof(struct inner_instance);
    struct component_instance *made = calloc(1, sizeof *made + made_bytes + inner_bytes +
                                                    component->most_imports * sizeof(tapvm_extern));
    if (!made)
        return error_out_of_memory();
    store->holds_component = true;
    made->component = component;
    made->store = store;
    made->context = context;
    made->inner = (struct inner_instance *)(made->made + wasm->steps.count);
    tapvm_extern *imports = (tapvm_extern *)(made->inner + wasm->parents.count);
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < wasm->steps.count; i++)
        error = take_step(made, i, imports);
    if (error)
        component_instance_free(made);
    else
        *instance = made;
    return error;
}

void component_instance_free(struct component_instance *instance)
{
    if (!instance)
        return;
    handle_tables_free(instance);
    scratch_close(&instance->results[0]);
    scratch_close(&instance->results[1]);
    free(instance);
}
