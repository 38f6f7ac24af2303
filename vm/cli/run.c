/* `tapvm run`: checks all that it can, runs the guest, reports, and frees everything in order. */
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "vm/cli/cli_command.h"
#include "vm/cli/component_entry.h"
#include "vm/cli/core_file.h"
#include "vm/cli/entry.h"
#include "vm/cli/grants.h"
#include "vm/cli/module_file.h"
#include "vm/cli/outcome.h"
#include "vm/cli/reports.h"
#include "vm/cli/run_inputs.h"
#include "vm/cli/stop.h"
#include "vm/state/module.h"
#include "vm/tiering/queue.h"
#include "vm/wasi/context.h"

#include <tapvm/tools.h>
#include <tapvm/wasi.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct run {
    const struct run_settings *settings;
    struct symbol_paths *symbols;
    tapvm_engine *engine;
    struct loaded_file file;
    tapvm_module *module; /* the file's, or the main one of its component */
    tapvm_store *store;
    tapvm_wasi *wasi;
    struct entry entry;
    struct component_entry *component_entry;
    struct reports *reports;
    struct core_file *core;
    bool has_loaded;
    bool has_perf_map;
    bool ignores_arguments; /* so that an option among them is surely misplaced */
};

static void show_warning(void *data, const char *text)
{
    (void)data;
    message("warning: %s", text);
}

static bool imports_arguments(const struct wasm_module *module)
{
    static const char name[] = "args_get";
    for (uint32_t i = 0; i < module->import_count; i++)
        if (module->imports[i].name.size == strlen(name) &&
            memcmp(module->imports[i].name.data, name, strlen(name)) == 0)
            return true;
    return false;
}

static tapvm_error *find_entry(struct run *run)
{
    const struct run_settings *settings = run->settings;
    tapvm_component *component = run->file.component;
    run->module = component ? component_main_module(component) : run->file.module;
    run->ignores_arguments =
        settings->invoke || (!component && !imports_arguments(run->module->wasm));
    if (!component && settings->allowed_hosts.count)
        message("warning: --allow-net has no effect on a module, since preview 1 cannot connect");
    if (!component)
        return entry_prepare(settings, run->module->wasm, &run->entry);
    return module_file_link(settings->module_path, component)
               ?: component_entry_prepare(settings, component, &run->component_entry);
}

static tapvm_error *prepare(struct run *run)
{
    const struct run_settings *settings = run->settings;
    tapvm_engine_options options = settings->engine;
    options.on_warning = show_warning;
    tapvm_module_options identity = {.name = settings->name,
                                     .labels = settings->labels.items,
                                     .label_count = settings->labels.count};
    tapvm_error *error = tapvm_engine_new(&options, &run->engine);
    if (!error)
        error = module_file_load(run->engine, settings->module_path, run->symbols, &identity,
                                 &run->file);
    if (error)
        return error;
    run->has_loaded = true;
    error = find_entry(run);
    if (!error)
        error = tapvm_store_new(run->engine, &settings->store, &run->store);
    if (!error && settings->core_path)
        error = run_inputs_protect_from_core(settings);
    if (!error && settings->core_path)
        error = core_file_prepare(settings->core_path, run->store, &run->core);
    if (!error)
        error = tapvm_wasi_new(&run->wasi);
    if (!error)
        error = grants_apply(run->wasi, settings);
    if (!error && run->file.module)
        error = tapvm_wasi_define(run->wasi, run->store);
    if (!error && run->file.module)
        error = tapvm_wasi_define_threads(run->wasi, run->store, run->module, &settings->threads);
    if (!error && settings->perf_map)
        error = tapvm_perf_map_enable();
    run->has_perf_map = !error && settings->perf_map;
    if (!error)
        error = reports_open(settings, run->engine,
                             run->file.component ? component_modules(run->file.component)
                                                 : (tapvm_module *[]){run->module, NULL},
                             &run->reports);
    return error ? error : stop_arm(run->store, settings->timeout_ns);
}

static bool is_kind(const tapvm_error *error, tapvm_error_kind kind)
{
    return error && tapvm_error_kind_of(error) == kind;
}

/* A command that returns has exited with status 0, though it never said so. */
static void report_return(const struct run *run)
{
    tapvm_error *ending = tapvm_error_new_exit(0);
    tapvm_fire_guest_end(&(tapvm_guest_end){
        .size = sizeof(tapvm_guest_end), .unit = run->module->unit, .error = ending});
    tapvm_error_free(ending);
}

static tapvm_error *execute_module(struct run *run)
{
    tapvm_instance *instance;
    tapvm_error *error = tapvm_instantiate(run->store, run->module, &instance);
    /* A start function may have run and failed, and that is worth a report too. */
    if (!error || error_is_crash(error) || is_kind(error, TAPVM_ERROR_EXIT) ||
        is_kind(error, TAPVM_ERROR_KILLED))
        reports_start(run->reports);
    if (!error)
        error = entry_call(&run->entry, instance);
    return tapvm_wasi_join_threads(run->wasi, error);
}

static tapvm_error *execute(struct run *run)
{
    if (run->component_entry)
        reports_start(run->reports);
    tapvm_error *error = run->component_entry
                             ? component_entry_call(run->component_entry, run->store, run->wasi)
                             : execute_module(run);
    if (!error)
        report_return(run);
    return error;
}

/* Takes the guest's outcome, and returns the exit status. */
static int announce(const struct run *run, tapvm_error *outcome)
{
    if (!outcome && run->component_entry)
        return conclude(component_entry_print_result(run->component_entry));
    if (!is_kind(outcome, TAPVM_ERROR_KILLED))
        return conclude(outcome ? outcome : entry_print_results(&run->entry));
    if (!stop_signal()) {
        char text[QUANTITY_TEXT_SIZE];
        message("timeout: the guest was stopped after %s",
                duration_text(run->settings->timeout_ns, text));
        show_backtrace(outcome);
    }
    tapvm_error_free(outcome);
    return EXIT_FAILURE;
}

static void hint_at_late_option(const struct run *run, bool has_failed)
{
    if (!run->has_loaded || stop_signal() || !(has_failed || run->ignores_arguments))
        return;
    const char *word = run_settings_late_option(run->settings, run->ignores_arguments);
    if (word && stop_wait_for_reader(STDERR_FILENO))
        message(
            "note: %s follows the module, so it was taken as an argument for the guest; tapvm's "
            "options go before the module",
            word);
}

/* The reports are still open, to hear how each compilation ends. */
static void unload(struct run *run)
{
    compiler_shut_down();
    /* This does nothing if the map is whole. Otherwise it writes it anew, or says why it cannot. */
    if (run->has_perf_map)
        warn_of(tapvm_perf_map_enable());
    tapvm_store_free(run->store);
    tapvm_wasi_free(run->wasi);
    loaded_file_free(&run->file);
}

/* Freeing the engine fires the last batch of counts for any tracer. */
static void release(struct run *run)
{
    tapvm_engine_free(run->engine);
    core_file_free(run->core);
    free(run->entry.values);
    component_entry_free(run->component_entry);
}

/* WASI has no signals, so a guest that ignores write errors would run on for ever. */
static void stop_for_broken_output(void)
{
    stop_as_signal(SIGPIPE);
}

static int run_module(struct run *run)
{
    /* Not dying at once lets reports and the last counts get out. */
    bool obeys_sigpipe = signal(SIGPIPE, SIG_IGN) != SIG_IGN;
    tapvm_error *outcome = prepare(run);
    if (!outcome && obeys_sigpipe)
        run->wasi->on_broken_output = stop_for_broken_output;
    if (!outcome)
        outcome = execute(run);
    stop_disarm();
    bool dumps_core = run->core && error_is_crash(outcome);
    tapvm_error *core_error = dumps_core ? core_file_write(run->core, outcome) : NULL;
    bool shows_sources = run->reports || (outcome && tapvm_error_frame(outcome, 0));
    tapvm_error *source_warning = shows_sources ? source_warnings(run->module->wasm) : NULL;
    unload(run);
    /* Reports come first, so that a trap is the last thing on the screen. */
    tapvm_error *report_error = reports_close(run->reports);
    /* Messages to a reader that has stalled would outlast the timeout too. */
    if ((outcome || report_error || source_warning) && !stop_wait_for_reader(STDERR_FILENO))
        close(STDERR_FILENO);
    bool was_stopped = is_kind(outcome, TAPVM_ERROR_KILLED);
    int status = announce(run, outcome);
    if (core_error)
        conclude(core_error);
    else if (dumps_core)
        message("core dumped to %s", run->settings->core_path);
    warn_of(source_warning);
    hint_at_late_option(run, status != 0 && !was_stopped);
    int report_status = conclude(report_error);
    release(run);
    stop_obey_signal();
    return status ? status : report_status;
}

static int run(void *values, const char *module, char **rest)
{
    struct run_settings *settings = values;
    tapvm_error *error = run_settings_complete(settings, module, rest);
    int status =
        error ? conclude(error)
              : run_module(&(struct run){.settings = settings, .symbols = &settings->symbols});
    /* exit would wait for LLVM to finish code that nobody wants. */
    if (compiler_is_busy()) {
        fflush(NULL);
        _exit(status);
    }
    return status;
}

const struct cli_command run_command = {
    .name = "run",
    .arguments = "[OPTIONS] MODULE [ARGS...]",
    .summary = "run a module or a component",
    .usage = "tapvm run [OPTIONS] MODULE [ARGS...]\n"
             "\n"
             "Runs a WebAssembly module or component with WASI. Options come before MODULE;\n"
             "all that follows it is the guest's. A MODULE of - is read from standard input.",
    .examples = "  tapvm run --dir . --env LANG app.wasm input.txt\n"
                "  tapvm run --listen 127.0.0.1:8080 --max-memory 256M server.wasm\n"
                "  tapvm run --invoke add math.wasm 6 7\n"
                "  tapvm run --histogram=function --top 5 app.wasm\n"
                "  tapvm run --trace --filter 'parse*,~parse_space' -o trace.txt app.wasm\n"
                "\n"
                "Exit status: the guest's; 134 after a trap; 2 for bad usage; 1 for any other\n"
                "failure.",
    .options = run_options,
    .settings_size = sizeof(struct run_settings),
    .run = run,
    .free_settings = run_settings_free,
};
