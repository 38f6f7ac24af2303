/* What the shipped tracers share: their two filters, and the way they end a write. */
#include "probes/tools/tool.h"

#include "probes/base/error.h"
#include "probes/core/instrumenter_queries.h"

static bool is_selected(void *data, tapvm_function *function)
{
    const struct tool *tool = data;
    /* A function's name is made when first asked for, so do not ask without need. */
    return filter_matches(tool->modules, tapvm_unit_name(tapvm_function_unit(function))) &&
           (!tool->functions ||
            filter_matches_function(tool->functions, tapvm_function_name(function),
                                    function_source_name(function)));
}

tapvm_error *tool_attach(struct tool *tool, tapvm_instrumenter *instrumenter,
                         tapvm_tracer_options *tracer, const char *filter,
                         const char *module_filter)
{
    tapvm_error *error = filter_parse(filter, &tool->functions);
    if (!error)
        error = filter_parse(module_filter, &tool->modules);
    if (error)
        return error;
    tracer->size = sizeof *tracer;
    tracer->data = tool;
    tracer->select_function = tool->functions || tool->modules ? is_selected : NULL;
    return tapvm_tracer_attach(instrumenter, tracer, &tool->tracer);
}

void tool_detach(struct tool *tool)
{
    tapvm_tracer_detach(tool->tracer);
    filter_free(tool->functions);
    filter_free(tool->modules);
}

tapvm_error *tool_format(tapvm_format given, enum format *format)
{
    if (given != TAPVM_FORMAT_TEXT && given != TAPVM_FORMAT_JSON)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "%d is not a tapvm_format", (int)given);
    *format = given == TAPVM_FORMAT_JSON ? FORMAT_JSON : FORMAT_TEXT;
    return NULL;
}

tapvm_error *tool_flush(FILE *file, const char *what)
{
    if (fflush(file) != 0)
        return error_from_errno("cannot write %s", what);
    return ferror(file) ? tapvm_error_new(TAPVM_ERROR_SYSTEM, "cannot write %s", what) : NULL;
}
