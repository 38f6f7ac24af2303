/* The C API for components. */
#include "vm/wasi/world/wasi_world.h"

#include <tapvm/component.h>

#include "probes/base/error.h"
#include "vm/api/module_api.h"
#include "vm/wasi/http/wasi_http.h"
#include "vm/wasi/preview2/wasi_guest.h"

tapvm_error *wasi_link(tapvm_component *component)
{
    static const struct host_interface *const interfaces[] = {
        WASI_INTERFACES WASI_INTERFACE_ROW(http_types) WASI_INTERFACE_ROW(outgoing_handler) NULL};
    return component_link(component, interfaces);
}

tapvm_error *wasi_find_command(const tapvm_component *component,
                               const struct component_function **run)
{
    return component_find_export(component, "wasi:cli/run@0.2", "run", "-> result", run);
}

/* Takes `made`, on failure too. */
static tapvm_error *link_and_give(tapvm_component *made, tapvm_component **component)
{
    tapvm_error *error = wasi_link(made);
    if (error)
        component_free(made);
    else
        *component = made;
    return error;
}

tapvm_error *tapvm_component_parse(tapvm_engine *engine, const void *bytes, size_t size,
                                   const tapvm_module_options *options, tapvm_component **component)
{
    tapvm_module_options copy;
    tapvm_component *made = NULL;
    tapvm_error *error = module_options_read(&copy, options)
                             ?: component_parse(engine, "component", bytes, size, &copy, &made);
    return error ? error : link_and_give(made, component);
}

tapvm_error *tapvm_component_load(tapvm_engine *engine, const char *path,
                                  const tapvm_module_options *options, tapvm_component **component)
{
    tapvm_module_options copy;
    tapvm_component *made = NULL;
    tapvm_error *error =
        module_options_read(&copy, options) ?: component_load(engine, path, &copy, &made);
    if (error)
        return error;
    error = link_and_give(made, component);
    return error ? error_prefix(error, "%s", path) : NULL;
}

void tapvm_component_free(tapvm_component *component)
{
    component_free(component);
}

tapvm_error *tapvm_component_run(const tapvm_component *component, tapvm_store *store,
                                 tapvm_wasi *wasi)
{
    const struct component_function *run;
    tapvm_error *error = wasi_find_command(component, &run);
    if (error)
        return error;
    wasi_note_file_size_limit(wasi);
    struct wasi_guest guest = wasi_guest_of(wasi, store);
    struct component_instance *instance = NULL;
    struct wit_value result = WIT_OK_EMPTY;
    error = component_instantiate(component, store, &guest, &instance)
                ?: component_invoke(instance, run, NULL, &result);
    component_instance_free(instance);
    wasi_guest_end(&guest);
    if (error || result.tag == WIT_OK_EMPTY.tag)
        return error;
    error = tapvm_error_new_exit(EXIT_FAILURE);
    component_report_end(component, error);
    return error;
}
