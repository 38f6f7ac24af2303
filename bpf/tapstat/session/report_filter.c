/* Applies the common filters, and learns whether they match anything. */
#include "bpf/tapstat/session/report_filter.h"

#include "bpf/tapstat/os/message.h"

struct sieve sieve_of(const struct settings *settings, const char *name_noun,
                      const char *module_noun)
{
    return (struct sieve){.names.filter = settings->filter,
                          .modules.filter = settings->module_filter,
                          .name_noun = name_noun,
                          .module_noun = module_noun};
}

bool sieve_passes_module(struct sieve *sieve, const char *module)
{
    sieve->has_seen_a_module = true;
    if (!sieve->has_warned_of_modules)
        filter_survey_add(&sieve->modules, module);
    return filter_matches(sieve->modules.filter, module);
}

bool sieve_passes(struct sieve *sieve, const char *name, const char *module)
{
    sieve->has_seen_any = true;
    if (!sieve->has_warned_of_names)
        filter_survey_add(&sieve->names, name);
    bool passes = sieve_passes_module(sieve, module) && filter_matches(sieve->names.filter, name);
    sieve->has_passed_any |= passes;
    return passes;
}

void sieve_warn(struct sieve *sieve)
{
    if (sieve->has_seen_any && !sieve->has_warned_of_names) {
        sieve->has_warned_of_names = true;
        if (sieve->names.matched && sieve->modules.matched && !sieve->has_passed_any)
            message("warning: no %s matches both --filter and --module-filter", sieve->name_noun);
        warn_of(filter_survey_finish(&sieve->names, sieve->name_noun));
    }
    if ((sieve->has_seen_any || sieve->has_seen_a_module) && !sieve->has_warned_of_modules) {
        sieve->has_warned_of_modules = true;
        warn_of(filter_survey_finish(&sieve->modules, sieve->module_noun));
    }
}
