/* Applies the common filters, and learns whether they match anything. */
#include "bpf/tapstat/session/report_filter.h"

#include "probes/command/message.h"

bool report_filter_passes_module(struct report_filter *filter, const char *module)
{
    filter->has_seen_a_module = true;
    if (!filter->has_warned_of_modules)
        filter_survey_add(&filter->modules, module);
    return filter_matches(filter->modules.filter, module);
}

bool report_filter_passes(struct report_filter *filter, const char *name, const char *source_name,
                          const char *module)
{
    filter->has_seen_any = true;
    if (!filter->has_warned_of_names)
        filter_survey_add_function(&filter->names, name, source_name);
    bool passes = report_filter_passes_module(filter, module) &&
                  filter_matches_function(filter->names.filter, name, source_name);
    filter->has_passed_any |= passes;
    return passes;
}

void report_filter_warn(struct report_filter *filter)
{
    if (filter->has_seen_any && !filter->has_warned_of_names) {
        filter->has_warned_of_names = true;
        if (filter->names.matched && filter->modules.matched && !filter->has_passed_any)
            message("warning: no %s matches both --filter and --module-filter", filter->nouns.name);
        if (filter->names.filter && !filter->names.matched && filter->survey_inlined)
            filter->survey_inlined(filter->context);
        warn_of(filter_survey_finish(&filter->names, filter->nouns.name));
    }
    if ((filter->has_seen_any || filter->has_seen_a_module) && !filter->has_warned_of_modules) {
        filter->has_warned_of_modules = true;
        warn_of(filter_survey_finish(&filter->modules, filter->nouns.module));
    }
}
