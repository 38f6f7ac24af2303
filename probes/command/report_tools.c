/* Attaches the shipped tools to one output. Prints the histogram at intervals and at the end. */
#include "probes/command/report_tools.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"

#include <tapvm/tools.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct report_tools {
    const struct report_settings *settings;
    struct output *output;
    tapvm_format format;
    tapvm_printer *printer;
    tapvm_compilation_log *log;
    tapvm_histogram *histogram;
    atomic_bool has_started;

    /* The thread of --histogram-interval. */
    bool has_thread;
    pthread_t thread;
    tapvm_error *thread_error; /* read once it is joined */
    pthread_mutex_t lock;
    pthread_cond_t closing;
    bool is_closing; /* under the lock */
};

tapvm_error *option_interval(const char *text, void *member)
{
    uint64_t *duration_ns = member;
    tapvm_error *error = duration_parse(text, duration_ns);
    if (!error && *duration_ns < NS_PER_MS)
        error = usage_error("the duration must be at least 1ms");
    return error;
}

tapvm_error *option_histogram(const char *text, void *member)
{
    struct histogram_request *request = member;
    request->is_wanted = true;
    return groups_add(text, &request->groups);
}

tapvm_error *option_compilations(const char *text, void *member)
{
    if (text && !text_is_word(text, strlen(text), "details"))
        return usage_error("its only value is 'details', not '%s'", text);
    *(enum compilation_report *)member = text ? COMPILATIONS_DETAILED : COMPILATIONS_BRIEF;
    return NULL;
}

tapvm_error *report_settings_complete(struct report_settings *settings)
{
    if (settings->interval_ns)
        settings->histogram.is_wanted = true;
    return settings->is_flat && settings->histogram.is_wanted
               ? groups_flatten(&settings->histogram.groups)
               : NULL;
}

bool report_settings_want_any(const struct report_settings *settings)
{
    return settings->trace || settings->compilations || settings->histogram.is_wanted;
}

const char *report_settings_slip(const struct report_settings *settings, size_t index)
{
    if (settings->top && !settings->histogram.is_wanted && index-- == 0)
        return "--top does nothing without --histogram";
    if (settings->is_flat && !settings->histogram.is_wanted && index-- == 0)
        return "--flat does nothing without --histogram";
    bool has_details = settings->filter || settings->module_filter || settings->path ||
                       settings->format != FORMAT_TEXT;
    if (has_details && !report_settings_want_any(settings) && index == 0)
        return "filters, --format and -o do nothing without --trace, --trace-compilation or "
               "--histogram";
    return NULL;
}

static tapvm_error *print_histogram(struct report_tools *tools)
{
    tapvm_snapshot *snapshot;
    tapvm_error *error = tapvm_histogram_snapshot_and_reset(tools->histogram, &snapshot);
    if (error)
        return error;
    /* Counts before the start come from a start function. Without them the run may yet fail. */
    if (tools->has_started || tapvm_snapshot_total(snapshot) > 0)
        error = tapvm_snapshot_write(snapshot, output_file(tools->output), tools->format,
                                     tools->settings->top);
    tapvm_snapshot_free(snapshot);
    return error;
}

/* False when the reports close first. */
static bool sleep_until(struct report_tools *tools, uint64_t deadline_ns)
{
    struct timespec deadline = timespec_from_ns(deadline_ns);
    pthread_mutex_lock(&tools->lock);
    for (int status = 0; !tools->is_closing && status == 0;)
        status = pthread_cond_clockwait(&tools->closing, &tools->lock, CLOCK_MONOTONIC, &deadline);
    bool is_due = !tools->is_closing;
    pthread_mutex_unlock(&tools->lock);
    return is_due;
}

static void *print_intervals(void *data)
{
    struct report_tools *tools = data;
    uint64_t start_ns = now_ns(), interval_ns = tools->settings->interval_ns;
    while (!tools->thread_error) {
        /* Keeps to the first beat, and skips those that a slow reader has made it miss. */
        uint64_t time_ns = now_ns(), deadline_ns;
        if (__builtin_add_overflow(time_ns - (time_ns - start_ns) % interval_ns, interval_ns,
                                   &deadline_ns) ||
            !sleep_until(tools, deadline_ns))
            break;
        tools->thread_error = print_histogram(tools);
        if (!tools->thread_error)
            tools->thread_error = output_release(tools->output);
    }
    return NULL;
}

static tapvm_error *start_thread(struct report_tools *tools)
{
    /* The thread inherits this mask, and so never takes a signal that was meant for the host. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&tools->thread, NULL, print_intervals, tools);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    tools->has_thread = errno == 0;
    return errno ? error_from_errno("cannot start a thread for --histogram-interval") : NULL;
}

static void join_thread(struct report_tools *tools)
{
    pthread_mutex_lock(&tools->lock);
    tools->is_closing = true;
    pthread_cond_signal(&tools->closing);
    pthread_mutex_unlock(&tools->lock);
    pthread_join(tools->thread, NULL);
}

static tapvm_error *attach_tools(struct report_tools *tools, tapvm_instrumenter *instrumenter)
{
    const struct report_settings *settings = tools->settings;
    tapvm_printer_options printer = {
        .size = sizeof printer,
        .filter = filter_text(settings->filter),
        .module_filter = filter_text(settings->module_filter),
        .file = output_file(tools->output),
        .format = tools->format,
    };
    tapvm_compilation_log_options log = {
        .size = sizeof log,
        .filter = filter_text(settings->filter),
        .module_filter = filter_text(settings->module_filter),
        .file = output_file(tools->output),
        .format = tools->format,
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
        error = tapvm_compilation_log_attach(instrumenter, &log, &tools->log);
    if (!error && settings->trace)
        error = tapvm_printer_attach(instrumenter, &printer, &tools->printer);
    if (!error && settings->histogram.is_wanted)
        error = tapvm_histogram_attach(instrumenter, &histogram, &tools->histogram);
    return error;
}

tapvm_error *report_tools_attach(const struct report_settings *settings, struct output *output,
                                 tapvm_instrumenter *instrumenter, struct report_tools **tools)
{
    *tools = NULL;
    struct report_tools *made = malloc(sizeof *made);
    if (!made) {
        output_abandon(output);
        return error_out_of_memory();
    }
    *made = (struct report_tools){
        .settings = settings,
        .output = output,
        .format = settings->format == FORMAT_JSON ? TAPVM_FORMAT_JSON : TAPVM_FORMAT_TEXT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .closing = PTHREAD_COND_INITIALIZER,
    };
    if (!settings->trace && !settings->compilations)
        output_hold(output);
    tapvm_error *error = attach_tools(made, instrumenter);
    if (!error && settings->interval_ns)
        error = start_thread(made);
    if (error)
        tapvm_error_free(report_tools_close(made));
    else
        *tools = made;
    return error;
}

void report_tools_start(struct report_tools *tools)
{
    tools->has_started = true;
    output_start(tools->output);
}

static tapvm_error *either(tapvm_error *preferred, tapvm_error *other)
{
    if (!preferred)
        return other;
    tapvm_error_free(other);
    return preferred;
}

static void abandon(struct report_tools *tools)
{
    output_mute(tools->output);
    tapvm_error_free(tools->thread_error);
    tapvm_error_free(tapvm_printer_detach(tools->printer));
    tapvm_error_free(tapvm_compilation_log_detach(tools->log));
    tapvm_histogram_detach(tools->histogram);
    output_abandon(tools->output);
}

static tapvm_error *finish(struct report_tools *tools)
{
    tapvm_error *error = either(tools->thread_error, tapvm_printer_detach(tools->printer));
    error = either(error, tapvm_compilation_log_detach(tools->log));
    if (tools->histogram)
        error = either(error, print_histogram(tools));
    tapvm_histogram_detach(tools->histogram);
    /* The output's own error names the file. */
    error = either(output_flush(tools->output), error);
    if (error)
        output_abandon(tools->output);
    else
        error = output_close(tools->output);
    return error;
}

tapvm_error *report_tools_close(struct report_tools *tools)
{
    if (tools->has_thread)
        join_thread(tools);
    tapvm_error *error = NULL;
    if (tools->has_started)
        error = finish(tools);
    else
        abandon(tools);
    free(tools);
    return error;
}
