/* Applies the common filters, and learns whether they match anything. */
#include "bpf/tapstat/sieve.h"

#include "bpf/tapstat/message.h"

struct sieve sieve_of(const struct settings *settings, const char *name_noun,
                      const char *module_noun)
{
    return (struct sieve){.names.filter = settings->filter,
                          .modules.filter = settings->module_filter,
                          .name_noun = name_noun,
                          .module_noun = module_noun};
}

bool sieve_passes(struct sieve *sieve, const char *name, const char *module)
{
    sieve->has_seen_any = true;
    if (!sieve->has_warned) {
        filter_survey_add(&sieve->names, name);
        filter_survey_add(&sieve->modules, module);
    }
    return filter_matches(sieve->names.filter, name) &&
           filter_matches(sieve->modules.filter, module);
}

void sieve_warn(struct sieve *sieve)
{
    if (!sieve->has_seen_any || sieve->has_warned)
        return;
    sieve->has_warned = true;
    warn_of(filter_survey_finish(&sieve->names, sieve->name_noun));
    warn_of(filter_survey_finish(&sieve->modules, sieve->module_noun));
}
