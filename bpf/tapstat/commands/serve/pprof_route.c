#include "bpf/tapstat/commands/serve/pprof_route.h"

#include "probes/base/error.h"

#include <string.h>

#define DEFAULT_SECONDS 30
#define MAX_SECONDS 300

tapvm_error *pprof_route_duration(const struct history *history, const struct http_request *request,
                                  uint64_t *duration_ns)
{
    if (!history->sampler)
        return usage_error("nothing is sampled; start tapstat serve with --profile");
    const char *text = http_argument(request, "seconds");
    uint32_t seconds = DEFAULT_SECONDS;
    tapvm_error *error = text ? option_up_to(MAX_SECONDS, text, &seconds) : NULL;
    if (error)
        return error_prefix(error, "seconds");
    *duration_ns = seconds * NS_PER_S;
    return NULL;
}

/* A store makes a series of each combination, so there is no pid among them. */
static bool is_exported(const void *context, const char *key)
{
    const struct label_keys *keys = context;
    for (size_t i = 0; i < keys->count; i++)
        if (strcmp(key, keys->items[i]) == 0)
            return true;
    return strcmp(key, TAG_MODULE) == 0 || strcmp(key, TAG_ACTIVITY) == 0;
}

tapvm_error *pprof_route_write(const struct history *history, const struct label_keys *keys,
                               const struct http_request *request, FILE *body)
{
    struct history_query query = {.keeps_tag = is_exported, .context = keys};
    struct tree view = {0};
    struct profile_report report;
    tapvm_error *error = pprof_route_duration(history, request, &query.duration_ns);
    if (!error)
        error = history_view(history, &query, &view, &report);
    if (!error)
        error = write_pprof(&report, body);
    tree_clear(&view);
    return error;
}
