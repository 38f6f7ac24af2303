/*
 * Calls each export named on its command line on a thread of its own, and prints the export and
 * the thread's id. A thread whose call returns stays on, idle. Guests may import "wait", which
 * never returns, and "call_back", which calls the export "inner".
 */
#include <tapvm/tapvm.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static tapvm_engine *engine;
static tapvm_module *module;

static void check(tapvm_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", tapvm_error_message(error));
    exit(1);
}

static tapvm_error *call(tapvm_instance *instance, const char *name)
{
    return tapvm_call(tapvm_instance_function(instance, name, strlen(name)), NULL, 0, NULL, 0);
}

static tapvm_error *call_or_wait(void *name, tapvm_instance *caller, const tapvm_value *arguments,
                                 tapvm_value *results)
{
    (void)arguments;
    (void)results;
    while (!name)
        pause();
    return call(caller, name);
}

static void *run(void *name)
{
    tapvm_store *store;
    tapvm_instance *instance;
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_store_define_function(store, "host", "wait", "->", call_or_wait, NULL));
    check(tapvm_store_define_function(store, "host", "call_back", "->", call_or_wait, "inner"));
    check(tapvm_instantiate(store, module, &instance));
    printf("%s %d\n", (const char *)name, gettid());
    check(call(instance, name));
    for (;;)
        pause();
}

/* states_host TIER MODULE EXPORT... */
int main(int argc, char **argv)
{
    tapvm_engine_options options = {.size = sizeof options,
                                    .tiering = strcmp(argv[1], "compiled") == 0
                                                   ? TAPVM_TIERING_COMPILED
                                                   : TAPVM_TIERING_INTERPRETED};
    setlinebuf(stdout);
    check(tapvm_engine_new(&options, &engine));
    check(tapvm_module_load(engine, argv[2], &module));
    pthread_t thread;
    for (int i = 3; i < argc; i++)
        if (pthread_create(&thread, NULL, run, argv[i]) != 0)
            return 1;
    while (getchar() != EOF) {
    }
    _exit(0);
}
