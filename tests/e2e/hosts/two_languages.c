/*
 * two_languages pebble|wasm SOURCE MODULE: Pebble and WebAssembly on one thread. The first word
 * says which starts. Each can call the other's "main" as the host function `other`.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/tapvm.h>

#include "docs/examples/pebble/pebble.h"

static char **words;

static int64_t wait_for_input(const int64_t *arguments)
{
    (void)arguments;
    puts("waiting");
    fflush(stdout);
    return getchar() != EOF;
}

static tapvm_error *wait_from_wasm(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                                   tapvm_value *results)
{
    (void)data, (void)caller, (void)arguments;
    results[0].i32 = (int32_t)wait_for_input(NULL);
    return NULL;
}

static tapvm_error *run_pebble(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                               tapvm_value *results)
{
    (void)data, (void)caller, (void)arguments, (void)results;
    static struct vm vm = {.path = "given.pb"};
    observe_start(&vm, &(int){1}, (char *[]){words[0], NULL});
    struct function *main_function = compile(&vm, words[2]);
    observe_program(&vm);
    observe_end(&vm, vm_run(&vm, main_function));
    return NULL;
}

static int64_t run_wasm(const int64_t *arguments)
{
    (void)arguments;
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instance;
    if (tapvm_engine_new(NULL, &engine) || tapvm_module_load(engine, words[3], &module) ||
        tapvm_store_new(engine, NULL, &store) ||
        tapvm_store_define_function(store, "host", "other", "->", run_pebble, NULL) ||
        tapvm_store_define_function(store, "host", "wait", "-> i32", wait_from_wasm, NULL) ||
        tapvm_instantiate(store, module, &instance) ||
        tapvm_call(tapvm_instance_function(instance, "main", 4), NULL, 0, NULL, 0))
        exit(1);
    tapvm_store_free(store);
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    return 0;
}

const struct host_function host_functions[] = {
    {"other", 0, run_wasm}, {"wait", 0, wait_for_input}, {0}};

int main(int argc, char **argv)
{
    words = argv;
    if (argc != 4)
        return 2;
    if (strcmp(argv[1], "wasm") == 0)
        return (int)run_wasm(NULL);
    return run_pebble(NULL, NULL, NULL, NULL) != NULL;
}
