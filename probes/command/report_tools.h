/* The options of the in-process reports, and the shipped tools that they attach. */
#ifndef PROBES_COMMAND_REPORT_TOOLS_H
#define PROBES_COMMAND_REPORT_TOOLS_H

#include "probes/command/options.h"
#include "probes/report/filter.h"
#include "probes/report/groups.h"
#include "probes/report/output.h"

#include <tapvm/code.h>

enum compilation_report {
    COMPILATIONS_NONE,
    COMPILATIONS_BRIEF,
    COMPILATIONS_DETAILED,
};

struct histogram_request {
    bool is_wanted;
    struct groups groups;
};

struct report_settings {
    bool trace;
    enum compilation_report compilations;
    struct histogram_request histogram;
    uint64_t interval_ns;
    uint64_t top;
    bool is_flat;
    struct filter *filter;
    struct filter *module_filter;
    enum format format;
    const char *path;
};

option_reader option_interval;     /* uint64_t, nanoseconds from a millisecond up */
option_reader option_histogram;    /* struct histogram_request */
option_reader option_compilations; /* enum compilation_report */

/* Rows for a struct whose member `reports` is a struct report_settings. */
/* clang-format off */
#define REPORT_OPTIONS(tag) \
    {"--trace", NULL, "print each instruction before it runs; slow", \
     INTO(option_switch, tag, reports.trace)}, \
    {"--trace-compilation", "details", "print what the compiler does; details add\nits queue", \
     INTO(option_compilations, tag, reports.compilations), .value_is_optional = true}, \
    {"--histogram", "GROUPS", \
     "count executed instructions, grouped by any of\nfunction, line, tier, thread, source,\n" \
     "module, language", \
     INTO(option_histogram, tag, reports.histogram), .value_is_optional = true}, \
    {"--histogram-interval", "DURATION", "print and reset the histogram this often", \
     INTO(option_interval, tag, reports.interval_ns)}, \
    {"--top", "N", "keep the histogram's N largest rows", \
     INTO(option_count, tag, reports.top)}, \
    {"--flat", NULL, "leave out the histogram's opcodes", \
     INTO(option_switch, tag, reports.is_flat)}, \
    {"--filter", "FILTER", "only these functions: part, =whole, gl*b, ~not", \
     INTO(option_filter, tag, reports.filter)}, \
    {"--module-filter", "FILTER", "only these modules", \
     INTO(option_filter, tag, reports.module_filter)}, \
    {"--format", "text|json", "text by default; JSON is one object a line", \
     INTO(option_format, tag, reports.format)}, \
    {"-o", "FILE", "in place of standard error; - is standard output", \
     INTO(option_text, tag, reports.path), .known_as = "--output"}
/* clang-format on */

/* After the options have been read. */
tapvm_error *report_settings_complete(struct report_settings *settings);
bool report_settings_want_any(const struct report_settings *settings);
/* A sentence about each option that would do nothing. NULL past the last. */
const char *report_settings_slip(const struct report_settings *settings, size_t index);

struct report_tools;

/* Takes the output over, even if it fails. The settings must outlive the tools. */
tapvm_error *report_tools_attach(const struct report_settings *settings, struct output *output,
                                 tapvm_instrumenter *instrumenter, struct report_tools **tools);
/* The guest is about to run. Closing before that leaves the file of -o as it was. */
void report_tools_start(struct report_tools *tools);
/* Writes the last report, and frees the tools and their output. */
tapvm_error *report_tools_close(struct report_tools *tools);

#endif
