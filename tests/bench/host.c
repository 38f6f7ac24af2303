/*
 * Runs a WASI command through the library, for what `tapvm run` cannot do.
 *   -i    interprets it
 *   -p    first puts a probe with no instrument on every standard site
 *   -l    first puts a lite probe that does nothing on every branch
 *   -n    likewise, an instrument
 *   -t N  runs it on N threads at once, each in a store of its own
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tapvm/probe.h>
#include <tapvm/wasi.h>
#include <unistd.h>

#define MOST_THREADS 256

struct command {
    tapvm_engine *engine;
    tapvm_module *module;
    char **arguments;
};

static void check(tapvm_error *error)
{
    if (!error)
        return;
    if (tapvm_error_kind_of(error) == TAPVM_ERROR_EXIT)
        exit(tapvm_error_exit_status(error));
    fprintf(stderr, "host: %s\n", tapvm_error_message(error));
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

static void do_nothing(void *data, const tapvm_frame *frame)
{
    (void)data;
    (void)frame;
}

struct hooking {
    tapvm_function *function;
    bool is_lite;
};

static bool hook_branch(void *data, const tapvm_instruction *instruction)
{
    const struct hooking *hooking = data;
    tapvm_instrument_options options = {.size = sizeof options, .on_enter = do_nothing};
    tapvm_probe *probe;
    if (!(instruction->opcode->traits & TAPVM_TRAIT_BRANCH))
        return true;
    if (hooking->is_lite) {
        check(tapvm_probe_lite(hooking->function, instruction->offset, do_nothing, NULL));
    } else {
        check(tapvm_probe_at(hooking->function, instruction->offset, &probe));
        check(tapvm_instrument_attach(probe, &options, NULL));
    }
    return true;
}

static void hook_branches(tapvm_unit *unit, bool is_lite)
{
    for (uint32_t i = 0; i < tapvm_unit_function_count(unit); i++) {
        struct hooking hooking = {tapvm_unit_function(unit, i), is_lite};
        check(tapvm_function_instructions(hooking.function, hook_branch, &hooking));
    }
}

static void *run_command(void *data)
{
    const struct command *command = data;
    tapvm_wasi *wasi;
    check(tapvm_wasi_new(&wasi));
    check(tapvm_wasi_set_stdio(wasi, 0, 1, 2));
    for (char **arguments = command->arguments; *arguments; arguments++)
        check(tapvm_wasi_add_argument(wasi, *arguments));

    tapvm_store *store;
    tapvm_instance *instance;
    check(tapvm_store_new(command->engine, NULL, &store));
    check(tapvm_wasi_define(wasi, store));
    check(tapvm_instantiate(store, command->module, &instance));
    tapvm_callable *start = tapvm_instance_function(instance, "_start", strlen("_start"));
    check(start ? tapvm_call(start, NULL, 0, NULL, 0)
                : tapvm_error_new(TAPVM_ERROR_USAGE, "the module exports no _start"));
    tapvm_store_free(store);
    tapvm_wasi_free(wasi);
    return NULL;
}

static void run_on_threads(struct command *command, long count)
{
    pthread_t others[MOST_THREADS];
    for (long i = 1; i < count; i++)
        if (pthread_create(&others[i], NULL, run_command, command) != 0)
            check(tapvm_error_new(TAPVM_ERROR_LIMIT, "cannot start a thread"));
    run_command(command);
    for (long i = 1; i < count; i++)
        pthread_join(others[i], NULL);
}

int main(int argc, char **argv)
{
    tapvm_engine_options options = {.size = sizeof options};
    int probing = 0; /* the letter of its option */
    long threads = 1;
    int option;
    while ((option = getopt(argc, argv, "+iplnt:")) != -1 && option != '?') {
        if (option == 'i')
            options.tiering = TAPVM_TIERING_INTERPRETED;
        else if (option == 't')
            threads = strtol(optarg, NULL, 10);
        else
            probing = option;
    }
    if (option == '?' || optind == argc || threads < 1 || threads > MOST_THREADS) {
        fputs("usage: host [-i] [-p | -l | -n] [-t THREADS] MODULE [ARGUMENTS...]\n", stderr);
        return 2;
    }

    struct command command = {.arguments = argv + optind};
    check(tapvm_engine_new(&options, &command.engine));
    check(tapvm_module_load(command.engine, command.arguments[0], &command.module));
    if (probing == 'p')
        probe_standard_sites(tapvm_engine_instrumenter(command.engine));
    else if (probing)
        hook_branches(tapvm_module_unit(command.module), probing == 'l');
    run_on_threads(&command, threads);
    tapvm_module_free(command.module);
    tapvm_engine_free(command.engine);
    return 0;
}
