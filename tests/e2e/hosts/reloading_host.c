/* For each byte of input, loads a module, calls its "run", frees it, and echoes the byte. */
#include <stdio.h>
#include <tapvm/tapvm.h>

static bool run_once(tapvm_engine *engine, const char *path)
{
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instance;
    if (tapvm_module_load(engine, path, &module) || tapvm_store_new(engine, NULL, &store) ||
        tapvm_instantiate(store, module, &instance) ||
        tapvm_call(tapvm_instance_function(instance, "run", 3), NULL, 0, NULL, 0))
        return false;
    tapvm_store_free(store);
    tapvm_module_free(module);
    return true;
}

int main(int argc, char **argv)
{
    tapvm_engine *engine;
    if (argc != 2 || tapvm_engine_new(NULL, &engine))
        return 1;
    for (int byte; (byte = getchar()) != EOF;)
        if (!run_once(engine, argv[1]) || putchar(byte) == EOF || fflush(stdout) != 0)
            return 1;
    tapvm_engine_free(engine);
    return 0;
}
