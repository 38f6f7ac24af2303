/* The rig of WebAssembly. Each copy is an instance in a store of its own. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/support/rig.h"

/* The first engine installs it. cmocka puts its own in place for each test, so loads restore it. */
static struct sigaction fault_handler;

/* Every engine of the framework's tests is made here. */
static void open_engine(struct rig *rig)
{
    tapvm_engine *engine;
    assert_no_error(tapvm_engine_new(NULL, &engine));
    if (!fault_handler.sa_sigaction)
        sigaction(SIGSEGV, NULL, &fault_handler);
    rig->engine = engine;
    rig->instrumenter = tapvm_engine_instrumenter(engine);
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
    sigaction(SIGSEGV, &fault_handler, NULL);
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

const struct rig_language rig_wasm = {
    open_engine, close_engine, load, unload, instantiate, free_instance, run,
};
