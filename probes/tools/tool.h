/* What the shipped tracers share: their two filters, and the way they end a write. */
#ifndef PROBES_TOOLS_TOOL_H
#define PROBES_TOOLS_TOOL_H

#include "probes/report/filter.h"
#include "probes/report/output.h"

#include <tapvm/tools.h>
#include <tapvm/tracer.h>

/* The first member of a tool, so that both are the tracer's `data`. Starts zeroed. */
struct tool {
    struct filter *functions;
    struct filter *modules;
    tapvm_tracer *tracer;
};

/* Attaches `tracer`, narrowed by the filters. The tool must be ready for events. */
tapvm_error *tool_attach(struct tool *tool, tapvm_instrumenter *instrumenter,
                         tapvm_tracer_options *tracer, const char *filter,
                         const char *module_filter);
/* Also after a failed attach. */
void tool_detach(struct tool *tool);

tapvm_error *tool_format(tapvm_format given, enum format *format);

/* Fails if any write to the file has. `what` is such as "the trace". */
tapvm_error *tool_flush(FILE *file, const char *what);

#endif
