/* The lines of a compilation log, as text and JSON. */
#ifndef PROBES_REPORT_COMPILATION_LINES_H
#define PROBES_REPORT_COMPILATION_LINES_H

#include "probes/report/output.h"

#include <tapvm/compilation.h>

#define COMPILATION_EVENT_COUNT (TAPVM_COMPILE_INVALIDATED + 1)

/* Strings may hold any bytes. */
struct compilation_line {
    /* Its `function` is not used. An empty configuration and a level of 0 are left out. */
    const tapvm_compilation *event;
    uint64_t time_ns; /* since the log began */
    uint64_t unix_ns;
    uint32_t pid; /* 0 in a log of one process */
    uint64_t function_id;
    const char *function;
    const char *source_name; /* may be NULL */
    const char *module;
    tapvm_source source; /* of the function; shown when it is done */
};

/* The probe's name after "compile__". */
const char *compilation_event_name(tapvm_compilation_event event);

/* Queued, unqueued and start, which a log has only on request. */
bool compilation_event_is_detail(tapvm_compilation_event event);

/* Does not flush. No other thread's writes to `file` divide the line. */
tapvm_error *compilation_write_line(const struct compilation_line *line, enum format format,
                                    FILE *file);

#endif
