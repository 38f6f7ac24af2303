/* Gives any language's program the report options of `tapvm run`. */
#include <tapvm/tools.h>

#include "probes/base/error.h"
#include "probes/command/report_tools.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tapvm_reports {
    struct report_settings reports;
    struct report_tools *tools;
};

static const struct command_option OPTIONS[] = {REPORT_OPTIONS(tapvm_reports), {0}};

static void reports_free(tapvm_reports *reports)
{
    filter_free(reports->reports.filter);
    filter_free(reports->reports.module_filter);
    free(reports);
}

/* Moves the words that are not ours to the front. */
static tapvm_error *take_options(tapvm_reports *reports, int *argc, char **argv)
{
    struct option_parser parser = {.words = argv + 1, .stops_at_unknown = true};
    options_add(&parser, OPTIONS, reports);
    int kept = 1;
    tapvm_error *error;
    while (!(error = options_read(&parser)) && options_word_is_next(&parser) &&
           strcmp(*parser.words, "--") != 0)
        argv[kept++] = *parser.words++;
    while (*parser.words)
        argv[kept++] = *parser.words++;
    argv[kept] = NULL;
    *argc = kept;
    return error;
}

static tapvm_error *attach(tapvm_reports *reports, tapvm_instrumenter *instrumenter)
{
    struct report_settings *settings = &reports->reports;
    tapvm_error *error = report_settings_complete(settings);
    if (!error && report_settings_slip(settings, 0))
        error = usage_error("%s", report_settings_slip(settings, 0));
    if (error || !report_settings_want_any(settings))
        return error;
    struct output *output;
    error = output_open(settings->path, STDERR_FILENO, &output);
    if (!error)
        error = report_tools_attach(settings, output, instrumenter, &reports->tools);
    if (!error)
        report_tools_start(reports->tools);
    return error;
}

tapvm_error *tapvm_reports_open(tapvm_instrumenter *instrumenter, int *argc, char **argv,
                                tapvm_reports **reports)
{
    *reports = NULL;
    if (*argc < 1 || argv[*argc])
        return usage_error("the arguments must start with the program's name, and end with NULL");
    tapvm_reports *made = calloc(1, sizeof *made);
    if (!made)
        return error_out_of_memory();
    tapvm_error *error = take_options(made, argc, argv);
    if (!error)
        error = attach(made, instrumenter);
    if (made->tools)
        *reports = made;
    else
        reports_free(made);
    return error;
}

tapvm_error *tapvm_reports_close(tapvm_reports *reports)
{
    if (!reports)
        return NULL;
    tapvm_error *error = report_tools_close(reports->tools);
    reports_free(reports);
    return error;
}
