/* The in-process reports of `tapvm run`: the shipped tools, and the file that they share. */
#include "vm/cli/reports.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/report/filter.h"
#include "vm/cli/run_inputs.h"
#include "vm/cli/stop.h"
#include "vm/symbols/filter_check.h"
#include "vm/symbols/symbols.h"

#include <tapvm/tools.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct reports {
    const struct report_settings *settings;
    struct output *output;
    tapvm_format format;
    tapvm_printer *printer;
    tapvm_compilation_log *log;
    tapvm_histogram *histogram;
    atomic_bool has_started;
    atomic_bool is_guest_running;
    atomic_bool has_left_reader;

    /* The thread of --histogram-interval. */
    bool has_thread;
    pthread_t thread;
    tapvm_error *thread_error; /* read once it is joined */
    pthread_mutex_t lock;
    pthread_cond_t closing;
    bool is_closing; /* under the lock */
};

static tapvm_error *print_histogram(struct reports *reports)
{
    tapvm_snapshot *snapshot;
    tapvm_error *error = tapvm_histogram_snapshot_and_reset(reports->histogram, &snapshot);
    if (error)
        return error;
    /* Counts before the start come from a start function. Without them the run may yet fail. */
    if (reports->has_started || tapvm_snapshot_total(snapshot) > 0)
        error = tapvm_snapshot_write(snapshot, output_file(reports->output), reports->format,
                                     reports->settings->top);
    tapvm_snapshot_free(snapshot);
    return error;
}

/* False when the reports close first. */
static bool sleep_until(struct reports *reports, uint64_t deadline_ns)
{
    struct timespec deadline = timespec_from_ns(deadline_ns);
    pthread_mutex_lock(&reports->lock);
    for (int status = 0; !reports->is_closing && status == 0;)
        status =
            pthread_cond_clockwait(&reports->closing, &reports->lock, CLOCK_MONOTONIC, &deadline);
    bool is_due = !reports->is_closing;
    pthread_mutex_unlock(&reports->lock);
    return is_due;
}

static void *print_intervals(void *data)
{
    struct reports *reports = data;
    uint64_t start_ns = now_ns(), interval_ns = reports->settings->interval_ns;
    while (!reports->thread_error) {
        /* Keeps to the first beat, and skips those that a slow reader has made it miss. */
        uint64_t time_ns = now_ns(), deadline_ns;
        if (__builtin_add_overflow(time_ns - (time_ns - start_ns) % interval_ns, interval_ns,
                                   &deadline_ns) ||
            !sleep_until(reports, deadline_ns))
            break;
        reports->thread_error = print_histogram(reports);
        if (!reports->thread_error)
            reports->thread_error = output_release(reports->output);
    }
    return NULL;
}

static tapvm_error *start_thread(struct reports *reports)
{
    errno = pthread_create(&reports->thread, NULL, print_intervals, reports);
    reports->has_thread = errno == 0;
    return errno ? error_from_errno("cannot start a thread for --histogram-interval") : NULL;
}

static void join_thread(struct reports *reports)
{
    pthread_mutex_lock(&reports->lock);
    reports->is_closing = true;
    pthread_cond_signal(&reports->closing);
    pthread_mutex_unlock(&reports->lock);
    pthread_join(reports->thread, NULL);
}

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

static tapvm_error *attach_tools(struct reports *reports, tapvm_instrumenter *instrumenter)
{
    const struct report_settings *settings = reports->settings;
    tapvm_printer_options printer = {
        .size = sizeof printer,
        .filter = filter_text(settings->filter),
        .module_filter = filter_text(settings->module_filter),
        .file = output_file(reports->output),
        .format = reports->format,
    };
    tapvm_compilation_log_options log = {
        .size = sizeof log,
        .filter = filter_text(settings->filter),
        .module_filter = filter_text(settings->module_filter),
        .file = output_file(reports->output),
        .format = reports->format,
        .with_details = settings->compilations == COMPILATIONS_DETAILED,
    };
    char groups[GROUPS_TEXT_SIZE];
    tapvm_histogram_options histogram = {
        .size = sizeof histogram,
        .filter = filter_text(settings->filter),
        .module_filter = filter_text(settings->module_filter),
        .groups = groups_text(&settings->histogram.groups, groups),
        .flat = settings->is_flat,
    };
    tapvm_error *error = NULL;
    if (settings->compilations)
        error = tapvm_compilation_log_attach(instrumenter, &log, &reports->log);
    if (!error && settings->trace)
        error = tapvm_printer_attach(instrumenter, &printer, &reports->printer);
    if (!error && settings->histogram.is_wanted)
        error = tapvm_histogram_attach(instrumenter, &histogram, &reports->histogram);
    return error;
}

static void check_module_filter(const struct filter *filter, const struct wasm_module *module)
{
    if (!filter_matches(filter, wasm_module_name(module)))
        message("warning: no module matches the filter '%s'; this one is named '%s'",
                filter_text(filter), wasm_module_name(module));
}

static bool wants_reports(const struct report_settings *settings)
{
    if (settings->top && !settings->histogram.is_wanted)
        message("warning: --top does nothing without --histogram");
    if (settings->is_flat && !settings->histogram.is_wanted)
        message("warning: --flat does nothing without --histogram");
    if (settings->trace || settings->compilations || settings->histogram.is_wanted)
        return true;
    if (settings->filter || settings->module_filter || settings->path ||
        settings->format != FORMAT_TEXT)
        message("warning: filters, --format and -o do nothing without --trace, --trace-compilation "
                "or --histogram");
    return false;
}

tapvm_error *reports_open(const struct run_settings *settings, tapvm_engine *engine,
                          const struct wasm_module *module, struct reports **reports)
{
    *reports = NULL;
    if (!wants_reports(&settings->reports))
        return NULL;
    struct reports *opened = malloc(sizeof *opened);
    if (!opened)
        return error_out_of_memory();
    *opened = (struct reports){
        .settings = &settings->reports,
        .format = settings->reports.format == FORMAT_JSON ? TAPVM_FORMAT_JSON : TAPVM_FORMAT_TEXT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .closing = PTHREAD_COND_INITIALIZER,
    };
    tapvm_error *error = open_output(opened, settings);
    if (error) {
        free(opened);
        return error;
    }
    if (!settings->reports.trace && !settings->reports.compilations)
        output_hold(opened->output);
    if (settings->timeout_ns)
        output_on_stall(opened->output, on_stall, opened);
    check_module_filter(settings->reports.module_filter, module);
    warn_of(filter_check(settings->reports.filter, module));
    error = attach_tools(opened, tapvm_engine_instrumenter(engine));
    if (!error && settings->reports.interval_ns)
        error = start_thread(opened);
    if (error)
        tapvm_error_free(reports_close(opened));
    else
        *reports = opened;
    return error;
}

void reports_start(struct reports *reports)
{
    if (!reports)
        return;
    reports->has_started = true;
    output_start(reports->output);
    reports->is_guest_running = true;
}

static tapvm_error *either(tapvm_error *preferred, tapvm_error *other)
{
    if (!preferred)
        return other;
    tapvm_error_free(other);
    return preferred;
}

static void abandon(struct reports *reports)
{
    output_mute(reports->output);
    tapvm_error_free(reports->thread_error);
    tapvm_error_free(tapvm_printer_detach(reports->printer));
    tapvm_error_free(tapvm_compilation_log_detach(reports->log));
    tapvm_histogram_detach(reports->histogram);
    output_abandon(reports->output);
}

static tapvm_error *finish(struct reports *reports)
{
    tapvm_error *error = either(reports->thread_error, tapvm_printer_detach(reports->printer));
    error = either(error, tapvm_compilation_log_detach(reports->log));
    if (reports->histogram)
        error = either(error, print_histogram(reports));
    tapvm_histogram_detach(reports->histogram);
    /* The output's own error names the file. */
    error = either(output_flush(reports->output), error);
    if (error)
        output_abandon(reports->output);
    else
        error = output_close(reports->output);
    if (!reports->has_left_reader)
        return error;
    return either(tapvm_error_new(TAPVM_ERROR_SYSTEM,
                                  "the report is cut short: its reader stalled past the timeout"),
                  error);
}

tapvm_error *reports_close(struct reports *reports)
{
    if (!reports)
        return NULL;
    reports->is_guest_running = false;
    if (reports->has_thread)
        join_thread(reports);
    tapvm_error *error = NULL;
    if (reports->has_started)
        error = finish(reports);
    else
        abandon(reports);
    free(reports);
    return error;
}
