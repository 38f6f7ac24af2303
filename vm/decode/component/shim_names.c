/*
 * An import that needs the program's memory cannot exist before the program does. So wit-component
 * gives the program a shim's function, which calls through a table, and exports it by a mere
 * number. The names given here are modelled on its own debug names.
 */
#include "vm/decode/component/shim_names.h"

#include <ctype.h>
#include <stdio.h>

#include "vm/symbols/symbols.h"

static bool is_number(struct wasm_bytes name)
{
    uint32_t digits = 0;
    while (digits < name.size && isdigit(name.data[digits]))
        digits++;
    return digits && digits == name.size;
}

static struct wasm_module *module_of(const struct wasm_component *component, uint32_t instance_step)
{
    return component->modules.items[component->steps.items[instance_step].index].wasm;
}

/* Names the function that a step gives, if it is a core module's and has only a number. */
static bool offer(const struct wasm_component *component, uint32_t function_step,
                  const char *prefix, struct wasm_bytes interface, struct wasm_bytes name)
{
    const struct component_step *step = &component->steps.items[function_step];
    if (step->kind != STEP_EXPORT || !is_number(step->name))
        return true;
    struct wasm_module *shim = module_of(component, step->index);
    const struct wasm_export *export = wasm_find_export(shim, step->name.data, step->name.size);
    if (!export || export->kind != WASM_FUNCTION || wasm_has_export_alias(shim, export->index))
        return true;
    char *alias;
    return asprintf(&alias, "%s%.*s%s%.*s", prefix, (int)interface.size, interface.data,
                    interface.size ? "-" : "", (int)name.size, name.data) >= 0 &&
           wasm_set_export_alias(shim, export->index, alias);
}

bool name_shim_functions(const struct wasm_component *component)
{
    bool has_memory = true;
    for (uint32_t i = 0; has_memory && i < component->steps.count; i++) {
        const struct component_step *step = &component->steps.items[i];
        for (uint32_t j = 0; has_memory && step->kind == STEP_INSTANTIATE && j < step->import_count;
             j++) {
            const struct wasm_import *import = &module_of(component, i)->imports[j];
            has_memory = is_number(import->name) || offer(component, step->imports[j], "indirect-",
                                                          import->module, import->name);
        }
    }
    const struct wasm_bytes nothing = {(const uint8_t *)"", 0};
    for (size_t i = 0; has_memory && i < component->resources.count; i++) {
        const struct component_resource *resource = &component->resources.items[i];
        if (resource->instance != NO_INSTANCE && resource->destructor != NO_STEP)
            has_memory = offer(component, resource->destructor, "dtor", nothing, nothing);
    }
    return has_memory;
}
