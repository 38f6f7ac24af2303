/* --filter and --module-filter, for commands that apply them to what the kernel has gathered. */
#ifndef BPF_TAPSTAT_SESSION_REPORT_FILTER_H
#define BPF_TAPSTAT_SESSION_REPORT_FILTER_H

#include "probes/report/filter.h"

struct report_filter {
    struct filter_survey names, modules;
    struct filter_nouns {
        const char *name, *module; /* for the warning, as in "no executed function matches" */
        bool is_host_call;         /* else the name is a guest function's */
    } nouns;
    /* May be NULL. Called before the warning that no name matched, to add to `names`. */
    void (*survey_inlined)(void *context);
    void *context;
    bool has_seen_any, has_seen_a_module, has_passed_any;
    bool has_warned_of_names, has_warned_of_modules;
};

/* `source_name` may be NULL. */
bool report_filter_passes(struct report_filter *filter, const char *name, const char *source_name,
                          const char *module);

/* For what belongs to no function. */
bool report_filter_passes_module(struct report_filter *filter, const char *module);

/* For a report. The first call after any name was seen warns of filters that matched none. */
void report_filter_warn(struct report_filter *filter);

#endif
