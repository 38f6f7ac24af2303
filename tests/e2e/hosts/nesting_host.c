/* Calls a module's "outer" three times. Its import calls "inner", which ends in another way each
 * time. */
#include <string.h>
#include <tapvm/tapvm.h>

static tapvm_error *call(tapvm_instance *instance, const char *name)
{
    return tapvm_call(tapvm_instance_function(instance, name, strlen(name)), NULL, 0, NULL, 0);
}

static tapvm_error *nest(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                         tapvm_value *results)
{
    (void)data, (void)arguments, (void)results;
    return call(caller, "inner");
}

static tapvm_error *end(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                        tapvm_value *results)
{
    (void)arguments, (void)results;
    const int *round = data;
    if (*round == 0)
        return tapvm_error_new_exit(-2);
    if (*round == 1)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "no \033database");
    tapvm_store_interrupt(tapvm_instance_store(caller));
    return NULL;
}

int main(int argc, char **argv)
{
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instance;
    int round;
    if (argc != 2 || tapvm_engine_new(NULL, &engine) ||
        tapvm_module_load(engine, argv[1], &module) || tapvm_store_new(engine, NULL, &store) ||
        tapvm_store_define_function(store, "host", "nest", "->", nest, NULL) ||
        tapvm_store_define_function(store, "host", "end", "->", end, &round) ||
        tapvm_instantiate(store, module, &instance))
        return 1;
    for (round = 0; round < 3; round++)
        tapvm_error_free(call(instance, "outer"));
    tapvm_store_free(store);
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    return 0;
}
