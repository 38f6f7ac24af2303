/* Finds the host's row for each import, and the export that a host asks for. */
#include <stdio.h>

#include "probes/base/error.h"
#include "vm/component/linked_component.h"
#include "vm/component/wit_matching.h"
#include "vm/decode/component/wit_text.h"
#include "vm/state/signature.h"

#define link_error(...) tapvm_error_new(TAPVM_ERROR_LINK, __VA_ARGS__)
#define TYPE_TEXT_SIZE 512

/* By semantic versioning a pre-release, such as 0.2.0-rc-1, is compatible only with itself. */
static bool is_compatible(const char *family, const char *name)
{
    size_t size = strlen(family);
    if (strncmp(family, name, size) != 0)
        return false;
    const char *rest = name + size;
    return !*rest || (*rest == '.' && strchr(family, '@') && rest[strcspn(rest, "-+#")] != '-' &&
                      !strchr(rest, '#'));
}

static const struct host_interface *find_interface(const struct host_interface *const *all,
                                                   const char *name)
{
    while (*all && !is_compatible((*all)->name, name))
        all++;
    return *all;
}

static const struct host_method *find_method(const struct host_interface *interface,
                                             const char *name)
{
    for (const struct host_method *row = interface->methods; row && row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

static tapvm_error *missing(struct wit_scope scope, const char *interface, const char *name)
{
    if (!*interface)
        return link_error("it imports '%s', which the host does not have", name);
    if (scope.interface)
        return link_error("it imports '%s' from %s, which the host does not have", name, interface);
    if (strncmp(interface, "wasi:", strlen("wasi:")) == 0 && strstr(interface, "@0.3"))
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "it imports %s from WASI 0.3, which tapvm lacks; build it for "
                               "WASI 0.2",
                               interface);
    size_t unversioned = strcspn(interface, "@");
    for (size_t i = 0; scope.all[i]; i++)
        if (strncmp(scope.all[i]->name, interface, unversioned) == 0 &&
            scope.all[i]->name[unversioned] == '@')
            return link_error("it imports %s, but the host has only %s.x", interface,
                              scope.all[i]->name);
    return link_error("it imports %s, which the host does not have; compose it with a component "
                      "that exports it",
                      interface);
}

static tapvm_error *mistyped(const char *verb, const char *interface, const char *name,
                             const char *signature, const struct component_type *type)
{
    char text[TYPE_TEXT_SIZE] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (!out)
        return error_out_of_memory();
    wit_print_type(out, type);
    fclose(out);
    return link_error("it %s '%s%s%s' as %s, which differs from the host's (%s) or its types", verb,
                      interface, *interface ? "#" : "", name, text, signature);
}

static tapvm_error *link_resource(tapvm_component *component, struct wit_scope scope, size_t index)
{
    const struct component_resource *resource = &component->wasm->resources.items[index];
    if (resource->instance != NO_INSTANCE)
        return NULL;
    scope.interface = find_interface(scope.all, resource->interface);
    if (scope.interface)
        component->resources[index] = wit_find_resource(scope, resource->name);
    return component->resources[index] ? NULL : missing(scope, resource->interface, resource->name);
}

static tapvm_error *check_optional(struct wit_scope scope, const struct optional_import *import)
{
    scope.interface = find_interface(scope.all, import->interface);
    if (!scope.interface)
        return NULL;
    const struct host_resource *resource = wit_find_resource(scope, import->name);
    bool differs = resource ? import->is_instance || resource != scope.resources[import->resource]
                            : find_method(scope.interface, import->name) != NULL;
    if (!differs)
        return NULL;
    return link_error("it imports '%s%s%s' as %s, which differs from the host's", import->interface,
                      *import->interface ? "#" : "", import->name,
                      import->is_instance ? "an instance" : "another name for a resource");
}

static tapvm_error *link_function(tapvm_component *component, struct wit_scope scope, size_t index)
{
    const struct component_function *function = &component->wasm->functions.items[index];
    if (function->instance != NO_INSTANCE)
        return NULL;
    scope.interface = find_interface(scope.all, function->interface);
    const struct host_method *row =
        scope.interface ? find_method(scope.interface, function->name) : NULL;
    if (!row)
        return missing(scope, function->interface, function->name);
    component->methods[index] = row;
    return wit_matches_function(scope, row->name, row->signature, function->type)
               ? NULL
               : mistyped("imports", function->interface, row->name, row->signature,
                          function->type);
}

/* Tracers get the names under which toolchains have core modules import such functions. */
static void name_function(const tapvm_component *component, const struct component_step *step,
                          struct prepared_function *prepared)
{
    const char *prefix = "", *interface, *name;
    bool is_hosts;
    if (step->kind == STEP_LOWER) {
        const struct component_function *function = &component->wasm->functions.items[step->index];
        is_hosts = function->instance == NO_INSTANCE;
        interface = function->interface;
        name = is_hosts ? function->name : "[component-call]";
    } else {
        const struct component_resource *resource = &component->wasm->resources.items[step->index];
        is_hosts = resource->instance == NO_INSTANCE;
        interface = resource->interface;
        name = is_hosts ? resource->name : "";
        prefix = step->kind == STEP_RESOURCE_NEW   ? "[resource-new]"
                 : step->kind == STEP_RESOURCE_REP ? "[resource-rep]"
                                                   : "[resource-drop]";
    }
    prepared->interface = is_hosts && *interface ? interface : "$root";
    if (asprintf(&prepared->name, "%s%s", prefix, name) < 0)
        prepared->name = NULL;
}

static tapvm_error *prepare_step(tapvm_component *component, size_t index)
{
    const struct component_step *step = &component->wasm->steps.items[index];
    if (step->kind == STEP_INSTANTIATE && step->import_count > component->most_imports)
        component->most_imports = step->import_count;
    if (step->kind == STEP_INSTANTIATE || step->kind == STEP_EXPORT)
        return NULL;
    /* Interning takes the engine's lock, for which instantiations would otherwise queue. */
    const tapvm_signature *signature = signature_intern(component->engine, &step->signature);
    struct prepared_function *prepared = &component->prepared[index];
    prepared->signature = signature;
    name_function(component, step, prepared);
    return signature && prepared->name ? NULL : error_out_of_memory();
}

tapvm_error *component_link(tapvm_component *component,
                            const struct host_interface *const *interfaces)
{
    const struct wasm_component *wasm = component->wasm;
    if (wasm->obstacle)
        return link_error("%s", wasm->obstacle);
    component->methods = calloc(wasm->functions.count + 1, sizeof(struct host_method *));
    component->resources = calloc(wasm->resources.count + 1, sizeof(struct host_resource *));
    component->prepared = calloc(wasm->steps.count + 1, sizeof *component->prepared);
    if (!component->methods || !component->resources || !component->prepared)
        return error_out_of_memory();
    struct wit_scope scope = {.all = interfaces, .resources = component->resources};
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < wasm->resources.count; i++)
        error = link_resource(component, scope, i);
    for (size_t i = 0; !error && i < wasm->optional_imports.count; i++)
        error = check_optional(scope, &wasm->optional_imports.items[i]);
    for (size_t i = 0; !error && i < wasm->functions.count; i++)
        error = link_function(component, scope, i);
    for (size_t i = 0; !error && i < wasm->steps.count; i++)
        error = prepare_step(component, i);
    if (!error)
        component->interfaces = interfaces;
    return error;
}

static const struct component_export *find_function(const struct component_export *exports,
                                                    uint32_t count, const char *name)
{
    for (uint32_t i = 0; i < count; i++)
        if (exports[i].sort == SORT_FUNCTION && strcmp(exports[i].name, name) == 0)
            return &exports[i];
    return NULL;
}

tapvm_error *component_find_export(const tapvm_component *component, const char *interface,
                                   const char *name, const char *signature,
                                   const struct component_function **function)
{
    const struct wasm_component *wasm = component->wasm;
    const struct component_export *found =
        *interface ? NULL : find_function(wasm->exports, wasm->export_count, name);
    for (uint32_t i = 0; !found && i < wasm->export_count; i++) {
        const struct component_export *export = &wasm->exports[i];
        if (export->sort == SORT_INSTANCE && is_compatible(interface, export->name))
            found = find_function(export->exports, export->export_count, name);
    }
    if (!found)
        return link_error("it does not export '%s%s%s'", interface, *interface ? "#" : "", name);
    *function = &wasm->functions.items[found->index];
    struct wit_scope scope = {.all = component->interfaces, .resources = component->resources};
    return !signature || wit_matches_function(scope, name, signature, (*function)->type)
               ? NULL
               : mistyped("exports", interface, name, signature, (*function)->type);
}
