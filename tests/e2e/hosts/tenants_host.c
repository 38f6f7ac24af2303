/*
 * Loads one module for the tenants "busy" and "calm", and calls "work" of the first three times as
 * often. It burns CPU of its own in between. Then it prints what each took, and waits for its input
 * to end.
 */
#include <stdio.h>
#include <tapvm/tapvm.h>
#include <time.h>

static double cpu_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static tapvm_callable *load(tapvm_engine *engine, const char *path, const char *tenant)
{
    tapvm_label label = {"tenant", tenant};
    tapvm_module_options options = {
        .size = sizeof options, .name = "shop", .labels = &label, .label_count = 1};
    tapvm_module *module;
    tapvm_store *store;
    tapvm_instance *instance;
    if (tapvm_module_load_with(engine, path, &options, &module) ||
        tapvm_store_new(engine, NULL, &store) || tapvm_instantiate(store, module, &instance))
        return NULL;
    return tapvm_instance_function(instance, "work", 4);
}

int main(int argc, char **argv)
{
    tapvm_engine *engine;
    if (argc != 2 || tapvm_engine_new(NULL, &engine))
        return 1;
    tapvm_callable *work[] = {load(engine, argv[1], "busy"), load(engine, argv[1], "calm")};
    double seconds[2] = {0};
    for (int call = 0; call < 40; call++) {
        int tenant = call % 4 == 0;
        double start = cpu_seconds();
        if (tapvm_call(work[tenant], NULL, 0, NULL, 0))
            return 1;
        double end = cpu_seconds();
        seconds[tenant] += end - start;
        while (cpu_seconds() < end + 0.002)
            continue;
    }
    printf("%f %f\n", seconds[0], seconds[1]);
    fflush(stdout);
    return getchar() != EOF;
}
