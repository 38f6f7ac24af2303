/* The rigs of WebAssembly, one a tier. Each copy is an instance in a store of its own. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/support/faults.h"
#include "tests/unit/support/rig.h"

/* The compiled rig must not pass by falling back on the interpreter. */
static void refuse_warning(void *data, const char *message)
{
    (void)data;
    print_error("%s\n", message);
    abort();
}

/* Compiling ahead would make events depend on how long a test takes. */
tapvm_engine *wasm_engine_new(tapvm_tiering tiering)
{
    tapvm_engine_options options = {.size = sizeof options,
                                    .tiering = tiering,
                                    .no_counting_ahead = true,
                                    .on_warning = refuse_warning};
    tapvm_engine *engine;
    assert_no_error(tapvm_engine_new(&options, &engine));
    return engine;
}

static void open_engine(struct rig *rig, tapvm_tiering tiering)
{
    rig->engine = wasm_engine_new(tiering);
    rig->instrumenter = tapvm_engine_instrumenter(rig->engine);
}

static void open_interpreted(struct rig *rig)
{
    open_engine(rig, TAPVM_TIERING_INTERPRETED);
}

static void open_compiled(struct rig *rig)
{
    open_engine(rig, TAPVM_TIERING_COMPILED);
}

static void open_tiered(struct rig *rig)
{
    open_engine(rig, TAPVM_TIERING_AUTO);
}

static void close_engine(struct rig *rig)
{
    tapvm_engine_free(rig->engine);
}

static uint8_t *compile(const struct program_text *text, size_t *size)
{
    if (!text->c)
        return wat_bytes(text->wat, WAT_CHECKED, size);
    static const char *const clang[] = {
        "clang",
        "--target=wasm32",
        "-g",
        "-nostdlib",
        "-Wl,--no-entry,--export=run",
        "-xc",
        "-",
        "-o-",
        NULL,
    };
    return run_filter(clang, text->c, size);
}

static tapvm_error *load(struct program *program, const struct program_text *text)
{
    restore_fault_handler();
    size_t size;
    uint8_t *bytes = compile(text, &size);
    tapvm_module *module;
    tapvm_error *error = tapvm_module_parse(program->rig->engine, "guest", bytes, size, &module);
    free(bytes);
    if (!error) {
        program->loaded = module;
        program->unit = tapvm_module_unit(module);
    }
    return error;
}

static void unload(struct program *program)
{
    tapvm_module_free(program->loaded);
}

static tapvm_error *call_hook(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                              tapvm_value *results)
{
    const struct rig *rig = data;
    results[0] = arguments[0];
    return rig->hook ? rig->hook(rig->hook_data, caller, arguments, results) : NULL;
}

static void *instantiate(struct program *program)
{
    tapvm_store *store;
    tapvm_instance *instance;
    assert_no_error(tapvm_store_new(program->rig->engine, NULL, &store));
    assert_no_error(
        tapvm_store_define_function(store, "host", "hook", "i32 -> i32", call_hook, program->rig));
    assert_no_error(tapvm_instantiate(store, program->loaded, &instance));
    return instance;
}

static void free_instance(void *instance)
{
    tapvm_store_free(tapvm_instance_store(instance));
}

static tapvm_error *run(void *instance, int32_t *result)
{
    tapvm_value value = {0};
    tapvm_error *error =
        tapvm_call(tapvm_instance_function(instance, "run", strlen("run")), NULL, 0, &value, 1);
    *result = value.i32;
    return error;
}

const struct rig_language rig_interpreted = {
    open_interpreted, close_engine, load, unload, instantiate, free_instance, run,
};

const struct rig_language rig_compiled = {
    open_compiled, close_engine, load, unload, instantiate, free_instance, run,
};

const struct rig_language rig_tiered = {
    open_tiered, close_engine, load, unload, instantiate, free_instance, run,
};
