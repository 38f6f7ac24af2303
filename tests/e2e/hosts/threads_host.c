/*
 * Runs a module's "work" on several threads at once, each in a store of its own, after a byte of
 * input. It prints each thread's id first. A trap ends only its own thread's call.
 */
#include <tapvm/tapvm.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define THREADS 3

static tapvm_engine *engine;
static tapvm_module *module;
static pthread_barrier_t barrier;

static void check(tapvm_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "%s\n", tapvm_error_message(error));
    exit(1);
}

static tapvm_error *answer(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                           tapvm_value *results)
{
    (void)data;
    (void)caller;
    (void)arguments;
    results[0].i32 = -42;
    return NULL;
}

static void *run(void *unused)
{
    tapvm_store *store;
    tapvm_instance *instance;
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_store_define_function(store, "host", "answer", "-> i32", answer, NULL));
    check(tapvm_instantiate(store, module, &instance));
    printf("%d\n", gettid());
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    tapvm_callable *work = tapvm_instance_function(instance, "work", strlen("work"));
    tapvm_error_free(tapvm_call(work, NULL, 0, NULL, 0));
    tapvm_store_free(store);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    check(tapvm_engine_new(NULL, &engine));
    check(tapvm_module_load(engine, argv[argc - 1], &module));
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, run, NULL) != 0)
            return 1;
    pthread_barrier_wait(&barrier);
    puts("ready");
    fflush(stdout);
    getchar();
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    return 0;
}
