/* Calls a WASI module's exports in turn, and then idles until its input ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/wasi.h>

static void check(tapvm_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", tapvm_error_message(error));
    exit(1);
}

int main(int argc, char **argv)
{
    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_store *store;
    tapvm_wasi *wasi;
    tapvm_instance *instance;
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_load(engine, argv[1], &module));
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_wasi_new(&wasi));
    check(tapvm_wasi_set_stdio(wasi, 0, 1, 2));
    check(tapvm_wasi_define(wasi, store));
    check(tapvm_instantiate(store, module, &instance));
    for (int i = 2; i < argc; i++)
        check(tapvm_call(tapvm_instance_function(instance, argv[i], strlen(argv[i])), NULL, 0, NULL,
                         0));
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    return 0;
}
