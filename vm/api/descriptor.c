/* The descriptor's part that needs an engine: modules as bytes, and the engine's switches. */
#include <tapvm/descriptor.h>
#include <tapvm/probe.h>

#include <stdlib.h>
#include <string.h>

#include "probes/base/error.h"
#include "probes/base/sized_struct.h"
#include "vm/state/module.h"
#include "vm/symbols/symbols.h"

enum engine_switch {
    SWITCH_INSTRUMENTATION = 1 << 0,
    SWITCH_SOURCE_INFORMATION = 1 << 1,
};

/* A module never changes, so the bytes that it came from are its exact serial form. */
tapvm_error *tapvm_module_serialize(const tapvm_module *module, void **bytes, size_t *size)
{
    struct wasm_bytes own = module->wasm->bytes;
    void *copy = malloc(own.size);
    if (!copy)
        return error_out_of_memory();
    *bytes = memcpy(copy, own.data, own.size);
    *size = own.size;
    return NULL;
}

bool tapvm_module_equal(const tapvm_module *first, const tapvm_module *second)
{
    return wasm_bytes_compare(first->wasm->bytes, second->wasm->bytes) == 0;
}

/* Sources are read a module at a time, at its first function with a body. */
static tapvm_error *read_sources(void *data, tapvm_function *function)
{
    (void)data;
    const tapvm_module *module = tapvm_unit_data(tapvm_function_unit(function));
    if ((uint32_t)tapvm_function_id(function) != module->wasm->imported[WASM_FUNCTION])
        return NULL;
    wasm_read_sources(module->wasm);
    return wasm_check_sources(module->wasm);
}

static tapvm_error *register_prober(tapvm_engine *engine, enum engine_switch which,
                                    tapvm_prober **prober)
{
    if (which == SWITCH_INSTRUMENTATION)
        return tapvm_prober_register_standard(engine->instrumenter, NULL, prober);
    tapvm_prober_options reader = {
        .size = sizeof(reader), .visit = read_sources, .visit_loaded = true};
    return tapvm_prober_register(engine->instrumenter, &reader, prober);
}

/* Threads that race both do the work, which is harmless, and so neither returns too soon. */
static tapvm_error *turn_on(tapvm_engine *engine, enum engine_switch which)
{
    if (atomic_load(&engine->switches) & which)
        return NULL;
    tapvm_prober *prober = NULL;
    tapvm_error *error = register_prober(engine, which, &prober);
    if (!error && (atomic_fetch_or(&engine->switches, which) & which))
        tapvm_prober_unregister(prober);
    return error;
}

tapvm_error *tapvm_engine_update(tapvm_engine *engine, const tapvm_engine_config *config)
{
    tapvm_engine_config wanted;
    tapvm_error *error = options_copy(&wanted, sizeof(wanted), config);
    if (!error && wanted.source_information)
        error = turn_on(engine, SWITCH_SOURCE_INFORMATION);
    if (!error && wanted.instrumentation)
        error = turn_on(engine, SWITCH_INSTRUMENTATION);
    return error;
}
