/* Interprets a WASI command through the library. With --probes, every function, call, loop, branch,
 * memory access and statement first gets a probe, and no probe gets an instrument. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/probe.h>
#include <tapvm/wasi.h>

static void check(tapvm_error *error)
{
    if (!error)
        return;
    if (tapvm_error_kind_of(error) == TAPVM_ERROR_EXIT)
        exit(tapvm_error_exit_status(error));
    fprintf(stderr, "probe_host: %s\n", tapvm_error_message(error));
    exit(1);
}

static void probe_standard_sites(tapvm_instrumenter *instrumenter)
{
    tapvm_probe_list probes;
    check(tapvm_prober_register_standard(instrumenter, NULL, NULL));
    check(tapvm_probes_with_tag(instrumenter, NULL, &probes));
    free(probes.items);
    if (probes.count == 0)
        check(tapvm_error_new(TAPVM_ERROR_USAGE, "the module has no site to probe"));
}

static void run_command(tapvm_engine *engine, tapvm_module *module, char **arguments)
{
    tapvm_wasi *wasi;
    check(tapvm_wasi_new(&wasi));
    check(tapvm_wasi_set_stdio(wasi, 0, 1, 2));
    for (; *arguments; arguments++)
        check(tapvm_wasi_add_argument(wasi, *arguments));

    tapvm_store *store;
    tapvm_instance *instance;
    check(tapvm_store_new(engine, NULL, &store));
    check(tapvm_wasi_define(wasi, store));
    check(tapvm_instantiate(store, module, &instance));
    tapvm_callable *start = tapvm_instance_function(instance, "_start", strlen("_start"));
    check(start ? tapvm_call(start, NULL, 0, NULL, 0)
                : tapvm_error_new(TAPVM_ERROR_USAGE, "the module exports no _start"));
    tapvm_store_free(store);
    tapvm_wasi_free(wasi);
}

int main(int argc, char **argv)
{
    bool wants_probes = argc > 1 && strcmp(argv[1], "--probes") == 0;
    char **arguments = argv + 1 + wants_probes;
    if (!arguments[0]) {
        fputs("usage: probe_host [--probes] MODULE [ARGUMENTS...]\n", stderr);
        return 2;
    }

    tapvm_engine *engine;
    tapvm_module *module;
    tapvm_engine_options options = {.size = sizeof options, .tiering = TAPVM_TIERING_INTERPRETED};
    check(tapvm_engine_new(&options, &engine));
    check(tapvm_module_load(engine, arguments[0], &module));
    if (wants_probes)
        probe_standard_sites(tapvm_engine_instrumenter(engine));
    run_command(engine, module, arguments);
    tapvm_module_free(module);
    tapvm_engine_free(engine);
    return 0;
}
