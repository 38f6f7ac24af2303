/* For each byte of input, makes a store, and has two new threads call its "work" in turn. */
#include <tapvm/tapvm.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(tapvm_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", tapvm_error_message(error));
    exit(1);
}

static void *run(void *instance)
{
    check(tapvm_call(tapvm_instance_function(instance, "work", strlen("work")), NULL, 0, NULL, 0));
    return NULL;
}

int main(int argc, char **argv)
{
    tapvm_engine *engine;
    tapvm_module *module;
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_load(engine, argv[argc - 1], &module));
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
        tapvm_store *store;
        tapvm_instance *instance;
        check(tapvm_store_new(engine, NULL, &store));
        check(tapvm_instantiate(store, module, &instance));
        for (int i = 0; i < 2; i++) {
            pthread_t thread;
            if (pthread_create(&thread, NULL, run, instance) != 0)
                return 1;
            pthread_join(thread, NULL);
        }
        tapvm_store_free(store);
    }
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    return 0;
}
