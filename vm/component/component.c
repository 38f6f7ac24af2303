/* Loads a component's core modules into an engine, under the component's name. */
#include "vm/component/linked_component.h"

#include <stdio.h>

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "vm/api/module_api.h"
#include "vm/decode/component/component_reading.h"
#include "vm/precompiled/code_loading.h"
#include "vm/precompiled/code_section.h"
#include "vm/symbols/symbols.h"

size_t component_main_index(const struct wasm_component *wasm)
{
    size_t main = 0;
    for (size_t i = 1; i < wasm->modules.count; i++)
        if (wasm->modules.items[i].size > wasm->modules.items[main].size)
            main = i;
    return main;
}

/* Such as "app.wasm/wit-component:shim", or "app.wasm/2". NULL without memory. */
static char *name_lesser_module(const tapvm_component *component, size_t index,
                                const char *fallback)
{
    const char *own = wasm_module_name(component->wasm->modules.items[index].wasm);
    char *name;
    int size = strcmp(own, fallback) == 0 ? asprintf(&name, "%s/%zu", component->name, index)
                                          : asprintf(&name, "%s/%s", component->name, own);
    return size < 0 ? NULL : name;
}

static tapvm_error *adopt_modules(tapvm_component *component, const char *fallback,
                                  tapvm_module_options options, uint64_t started_ns)
{
    size_t main = component_main_index(component->wasm);
    /* Its modules were compiled together, so one warning does: the main module's, or the first. */
    tapvm_error *error = NULL, *warning = NULL;
    size_t warned_of = 0;
    for (size_t i = 0; !error && i < component->wasm->modules.count; i++) {
        char *name =
            i == main ? strdup(component->name) : name_lesser_module(component, i, fallback);
        options.name = name;
        struct component_module *module = &component->wasm->modules.items[i];
        if (!name) {
            error = error_out_of_memory();
            break;
        }
        tapvm_error *code_problem = NULL;
        error = module_adopt_quietly(component->engine, module->wasm, module->trailer, &options,
                                     i == main ? started_ns : now_ns(), &component->modules[i],
                                     &code_problem);
        module->wasm = NULL;
        module->trailer.exists = false;
        free(name);
        if (code_problem && (!warning || i == main)) {
            tapvm_error_free(warning);
            warning = code_problem;
            warned_of = i;
        } else {
            tapvm_error_free(code_problem);
        }
    }
    if (!error && warning)
        precompiled_warn(component->modules[warned_of], warning);
    tapvm_error_free(warning);
    component->main_module = component->modules[main];
    return error;
}

tapvm_error *component_adopt(tapvm_engine *engine, const char *name, struct wasm_component *wasm,
                             const tapvm_module_options *options, uint64_t started_ns,
                             tapvm_component **made)
{
    tapvm_component *component = calloc(1, sizeof *component);
    if (!component) {
        wasm_component_free(wasm);
        return error_out_of_memory();
    }
    const char *chosen = options && options->name ? options->name : wasm->name ? wasm->name : name;
    *component = (tapvm_component){
        .engine = engine,
        .wasm = wasm,
        .name = text_printable(chosen, strlen(chosen)),
        .modules = calloc(wasm->modules.count + 1, sizeof(tapvm_module *)),
    };
    char *fallback = text_printable(name, strlen(name));
    tapvm_error *error =
        component->name && component->modules && fallback
            ? adopt_modules(component, fallback, options ? *options : (tapvm_module_options){0},
                            started_ns)
            : error_out_of_memory();
    free(fallback);
    if (error)
        component_free(component);
    else
        *made = component;
    return error;
}

tapvm_error *component_parse(tapvm_engine *engine, const char *name, const void *bytes, size_t size,
                             const tapvm_module_options *options, tapvm_component **component)
{
    uint64_t started_ns = now_ns();
    struct wasm_component *wasm;
    tapvm_error *error = wasm_component_parse(name, bytes, size, &wasm);
    return error ? error : component_adopt(engine, name, wasm, options, started_ns, component);
}

tapvm_error *component_load(tapvm_engine *engine, const char *path,
                            const tapvm_module_options *options, tapvm_component **component)
{
    uint64_t started_ns = now_ns();
    struct wasm_component *wasm;
    tapvm_error *error = wasm_component_load(path, PRECOMPILED_SECTION, &wasm);
    return error ? error
                 : component_adopt(engine, basename(path), wasm, options, started_ns, component);
}

void component_free(tapvm_component *component)
{
    if (!component)
        return;
    for (size_t i = 0; component->modules && i < component->wasm->modules.count; i++)
        tapvm_module_free(component->modules[i]);
    for (size_t i = 0; component->prepared && i < component->wasm->steps.count; i++)
        free(component->prepared[i].name);
    free(component->prepared);
    free((void *)component->resources);
    free((void *)component->methods);
    free((void *)component->modules);
    free(component->name);
    wasm_component_free(component->wasm);
    free(component);
}

const struct wasm_component *component_wasm(const tapvm_component *component)
{
    return component->wasm;
}

tapvm_module *component_main_module(const tapvm_component *component)
{
    return component->main_module;
}

tapvm_module *const *component_modules(const tapvm_component *component)
{
    return component->modules;
}
