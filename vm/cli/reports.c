/* The in-process reports of `tapvm run`: their warnings, and what a failing output does. */
#include "vm/cli/reports.h"

#include "probes/base/error.h"
#include "probes/command/message.h"
#include "vm/cli/run_inputs.h"
#include "vm/cli/stop.h"
#include "vm/state/module.h"
#include "vm/symbols/filter_check.h"
#include "vm/symbols/symbols.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct reports {
    struct report_tools *tools;
    struct output *output; /* theirs */
    atomic_bool is_guest_running;
    atomic_bool has_left_reader;
};

/* `tapvm run --trace ... | head` should end with its reader. A full disk leaves the guest alone. */
static void on_write_failure(void *data, int error_number)
{
    struct reports *reports = data;
    if (error_number == EPIPE) {
        stop_as_signal(SIGPIPE);
    } else if (reports->is_guest_running) {
        /* The error itself comes at the end, which for a service may be weeks away. */
        errno = error_number;
        warn_of(error_from_errno("the guest runs on, but its report can no longer be written"));
    }
}

static void on_stall(void *data)
{
    struct reports *reports = data;
    if (!stop_is_overdue())
        return;
    reports->has_left_reader = true;
    output_mute(reports->output);
}

static tapvm_error *open_output(struct reports *reports, const struct run_settings *settings)
{
    tapvm_error *error = run_inputs_protect(settings);
    if (!error)
        error = output_open(settings->reports.path, STDERR_FILENO, &reports->output);
    if (!error)
        output_on_failure(reports->output, on_write_failure, reports);
    return error;
}

static void check_module_filter(const struct filter *filter, tapvm_module *const *modules)
{
    const struct wasm_module *largest = modules[0]->wasm;
    for (; *modules; modules++) {
        if (filter_matches(filter, wasm_module_name((*modules)->wasm)))
            return;
        if ((*modules)->wasm->bytes.size > largest->bytes.size)
            largest = (*modules)->wasm;
    }
    message("warning: no module matches the filter '%s'; this one is named '%s'",
            filter_text(filter), wasm_module_name(largest));
}

/* If no module has a match, the largest has the best advice. */
static void check_function_filter(const struct filter *filter, tapvm_module *const *modules)
{
    tapvm_error *advice = NULL;
    for (uint32_t most_bytes = 0; *modules; modules++) {
        const struct wasm_module *module = (*modules)->wasm;
        tapvm_error *miss = filter_check(filter, module);
        if (!miss)
            return tapvm_error_free(advice);
        bool is_largest = module->bytes.size > most_bytes;
        tapvm_error_free(is_largest ? advice : miss);
        advice = is_largest ? miss : advice;
        most_bytes = is_largest ? module->bytes.size : most_bytes;
    }
    warn_of(advice);
}

tapvm_error *reports_open(const struct run_settings *settings, tapvm_engine *engine,
                          tapvm_module *const *modules, struct reports **reports)
{
    *reports = NULL;
    for (size_t i = 0; report_settings_slip(&settings->reports, i); i++)
        message("warning: %s", report_settings_slip(&settings->reports, i));
    if (!report_settings_want_any(&settings->reports))
        return NULL;
    struct reports *opened = calloc(1, sizeof *opened);
    if (!opened)
        return error_out_of_memory();
    tapvm_error *error = open_output(opened, settings);
    if (error) {
        free(opened);
        return error;
    }
    if (settings->timeout_ns)
        output_on_stall(opened->output, on_stall, opened);
    check_module_filter(settings->reports.module_filter, modules);
    check_function_filter(settings->reports.filter, modules);
    error = report_tools_attach(&settings->reports, opened->output,
                                tapvm_engine_instrumenter(engine), &opened->tools);
    if (error)
        free(opened);
    else
        *reports = opened;
    return error;
}

void reports_start(struct reports *reports)
{
    if (!reports)
        return;
    report_tools_start(reports->tools);
    reports->is_guest_running = true;
}

tapvm_error *reports_close(struct reports *reports)
{
    if (!reports)
        return NULL;
    bool has_started = atomic_exchange(&reports->is_guest_running, false);
    tapvm_error *error = report_tools_close(reports->tools);
    if (has_started && reports->has_left_reader) {
        tapvm_error_free(error);
        error = tapvm_error_new(TAPVM_ERROR_SYSTEM,
                                "the report is cut short: its reader stalled past the timeout");
    }
    free(reports);
    return error;
}
