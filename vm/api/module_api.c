/* Loads decoded modules into an engine, and unloads them. */
#include "vm/api/module_api.h"

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "vm/code/versions.h"
#include "vm/decode/module_reading.h"
#include "vm/precompiled/code_loading.h"
#include "vm/precompiled/code_section.h"
#include "vm/state/defined_type.h"
#include "vm/state/memory_template.h"
#include "vm/symbols/aside/build_id.h"
#include "vm/symbols/symbols.h"
#include "vm/upcalls.h"

static void free_module(tapvm_module *module)
{
    tapvm_unit_unload(module->unit);
    if (module->functions) {
        versions_free(module);
        for (uint32_t i = 0; i < module->wasm->function_count; i++) {
            free(module->functions[i].local_types);
            handlers_free(module->functions[i].handlers);
            free(module->functions[i].native.chains);
            free(module->functions[i].native.branch_counts);
        }
    }
    for (struct counter_tree *tree = module->counter_trees, *next; tree; tree = next) {
        next = tree->next;
        free(tree);
    }
    precompiled_close(module);
    memory_template_free(module->memory_template);
    memory_template_free(module->instance_template);
    free(module->functions);
    free((void *)module->signatures);
    wasm_module_free(module->wasm);
    free(module);
}

static bool make_functions(tapvm_module *module)
{
    const struct wasm_module *wasm = module->wasm;
    module->signatures = calloc(wasm->type_count + 1, sizeof(const tapvm_signature *));
    module->functions = calloc(wasm->function_count + 1, sizeof(*module->functions));
    if (!module->signatures || !module->functions ||
        !defined_types_intern(module->engine, wasm->types, wasm->type_count, module->signatures))
        return false;
    for (uint32_t i = 0; i < wasm->function_count; i++) {
        const struct wasm_function *body = &wasm->functions[i];
        size_t operand_count = MAX(body->max_height, wasm->types[body->type].exact.result_count);
        module->functions[i] = (struct function){
            .entry = entry_that_chooses,
            .frame_bytes = frame_bytes_for(body->local_count + operand_count),
            .signature = module->signatures[body->type],
            .module = module,
            .index = i,
        };
    }
    return true;
}

static tapvm_error *announce(tapvm_module *module, const tapvm_module_options *given,
                             uint64_t started_ns)
{
    const struct wasm_module *wasm = module->wasm;
    struct build_id build_id = wasm_build_id(wasm);
    tapvm_unit_options options = {
        .size = sizeof(options),
        .data = module,
        .name = wasm_module_name(wasm),
        .function_count = wasm->function_count,
        .counter_count = wasm->counter_count,
        .bytes = wasm->bytes.size,
        .load_duration_ns = now_ns() - started_ns,
        .labels = given->labels,
        .label_count = given->label_count,
        .build_id = build_id.text,
        .always_count = module->engine->options.always_count,
    };
    tapvm_error *error = tapvm_unit_load(module->engine->instrumenter, &options, &module->unit);
    if (error) {
        module->unit = NULL;
        return error;
    }
    for (uint32_t i = 0; i < wasm->function_count; i++) {
        struct function *function = &module->functions[i];
        function->observed = tapvm_unit_function(module->unit, i);
        function->id = tapvm_function_id(function->observed);
    }
    return NULL;
}

tapvm_error *module_adopt_quietly(tapvm_engine *engine, struct wasm_module *wasm,
                                  struct wasm_trailer trailer, const tapvm_module_options *options,
                                  uint64_t started_ns, tapvm_module **made,
                                  tapvm_error **code_problem)
{
    bool is_named = !options->name || wasm_module_rename(wasm, options->name);
    tapvm_module *module = is_named ? calloc(1, sizeof(*module)) : NULL;
    if (!module) {
        trailer_close(&trailer);
        wasm_module_free(wasm);
        return error_out_of_memory();
    }
    *module = (tapvm_module){.engine = engine, .wasm = wasm, .references = 1};
    *code_problem = precompiled_open(module, trailer);
    tapvm_error *error =
        make_functions(module) ? announce(module, options, started_ns) : error_out_of_memory();
    if (error)
        free_module(module);
    else
        *made = module;
    return error;
}

tapvm_error *module_adopt(tapvm_engine *engine, struct wasm_module *wasm,
                          struct wasm_trailer trailer, const tapvm_module_options *options,
                          uint64_t started_ns, tapvm_module **made)
{
    tapvm_error *code_problem = NULL;
    tapvm_error *error =
        module_adopt_quietly(engine, wasm, trailer, options, started_ns, made, &code_problem);
    if (!error && code_problem)
        precompiled_warn(*made, code_problem);
    tapvm_error_free(code_problem);
    return error;
}

tapvm_error *module_options_read(tapvm_module_options *copy, const tapvm_module_options *given)
{
    tapvm_error *error = options_copy(copy, sizeof *copy, given);
    return error || !copy->name || *copy->name ? error : usage_error("a module's name is empty");
}

static tapvm_error *parse(tapvm_engine *engine, const char *fallback_name, const void *bytes,
                          size_t size, const tapvm_module_options *given, tapvm_module **module)
{
    uint64_t started_ns = now_ns();
    tapvm_module_options options;
    struct wasm_module *wasm;
    tapvm_error *error = module_options_read(&options, given);
    if (!error)
        error = wasm_module_parse(fallback_name ? fallback_name : "module", bytes, size, &wasm);
    return error
               ? error
               : module_adopt(engine, wasm, (struct wasm_trailer){0}, &options, started_ns, module);
}

tapvm_error *tapvm_module_parse(tapvm_engine *engine, const char *name, const void *bytes,
                                size_t size, tapvm_module **module)
{
    return parse(engine, name, bytes, size, NULL, module);
}

tapvm_error *tapvm_module_parse_with(tapvm_engine *engine, const void *bytes, size_t size,
                                     const tapvm_module_options *options, tapvm_module **module)
{
    return parse(engine, NULL, bytes, size, options, module);
}

tapvm_error *tapvm_module_load(tapvm_engine *engine, const char *path, tapvm_module **module)
{
    return tapvm_module_load_with(engine, path, NULL, module);
}

tapvm_error *tapvm_module_load_with(tapvm_engine *engine, const char *path,
                                    const tapvm_module_options *options, tapvm_module **module)
{
    uint64_t started_ns = now_ns();
    tapvm_module_options copy;
    struct wasm_module *wasm;
    struct wasm_trailer trailer;
    tapvm_error *error = module_options_read(&copy, options);
    if (!error)
        error = wasm_module_load_without(path, PRECOMPILED_SECTION, &wasm, &trailer);
    return error ? error : module_adopt(engine, wasm, trailer, &copy, started_ns, module);
}

void tapvm_module_free(tapvm_module *module)
{
    if (module && atomic_fetch_sub(&module->references, 1) == 1)
        free_module(module);
}

tapvm_unit *tapvm_module_unit(tapvm_module *module)
{
    return module->unit;
}
