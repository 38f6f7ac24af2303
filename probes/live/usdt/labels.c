/* Makes a unit's labels when a probe first needs one, and keeps them. */
#include "probes/live/usdt/labels.h"

#include "probes/base/fork_guard.h"
#include "probes/base/set.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/core/unit_identity.h"
#include "probes/live/usdt/short_names.h"
#include "probes/live/usdt/usdt_sites.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(offsetof(struct tapvm_usdt_function, short_name) == TAPVM_USDT_NAME_OFFSET,
               "eBPF programs find the struct from its name");

struct entry {
    const tapvm_unit *unit;
    struct tapvm_usdt_function *labels; /* one a function */
};

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct set entries;

STATIC_FORK_GUARD(.rwlock = &lock)

static const struct entry *find(const tapvm_unit *unit)
{
    return set_find(&entries, (const void *)&unit, sizeof(void *));
}

/* Takes over `made`, and returns the unit's labels: another thread may have been quicker. */
static struct tapvm_usdt_function *keep(const tapvm_unit *unit, struct tapvm_usdt_function *made)
{
    pthread_rwlock_wrlock(&lock);
    struct entry *entry = set_add_within(&entries, made ? SIZE_MAX : 0, (const void *)&unit,
                                         sizeof(void *), sizeof *entry);
    if (entry && !entry->labels)
        entry->labels = made;
    else
        free(made);
    struct tapvm_usdt_function *labels = entry ? entry->labels : NULL;
    pthread_rwlock_unlock(&lock);
    return labels;
}

void labels_forget(const tapvm_unit *unit)
{
    pthread_rwlock_wrlock(&lock);
    const struct entry *entry = find(unit);
    if (entry) {
        free(entry->labels);
        set_remove(&entries, entry);
    }
    pthread_rwlock_unlock(&lock);
}

static struct tapvm_usdt_function *make_labels(tapvm_unit *unit)
{
    uint32_t count = tapvm_unit_function_count(unit);
    struct tapvm_usdt_function *labels = calloc(count, sizeof *labels);
    if (!labels)
        return NULL;
    const char *module = tapvm_unit_name(unit);
    unsigned module_length = (unsigned)strlen(module);
    const tapvm_runtime *runtime = instrumenter_runtime(unit_instrumenter(unit));
    void *data = tapvm_unit_data(unit);
    const char *calls_warning = runtime->calls_warning ? runtime->calls_warning(data) : "";
    const char *source_warning = runtime->source_warning ? runtime->source_warning(data) : "";
    for (uint32_t i = 0; i < count; i++) {
        tapvm_function *function = tapvm_unit_function(unit, i);
        const char *name = tapvm_function_name(function);
        const char *source_name = function_source_name(function);
        labels[i] = (struct tapvm_usdt_function){.size = sizeof *labels,
                                                 .id = tapvm_function_id(function),
                                                 .name = name,
                                                 .module = module,
                                                 .name_length = (unsigned)strlen(name),
                                                 .module_length = module_length,
                                                 .calls_warning = calls_warning,
                                                 .source_warning = source_warning,
                                                 .source_name = source_name ? source_name : name};
    }
    if (short_names_assign(labels, count))
        return labels;
    free(labels);
    return NULL;
}

static const struct tapvm_usdt_function *labels_of(tapvm_unit *unit)
{
    pthread_rwlock_rdlock(&lock);
    const struct entry *entry = find(unit);
    const struct tapvm_usdt_function *labels = entry ? entry->labels : NULL;
    pthread_rwlock_unlock(&lock);
    return labels ? labels : keep(unit, make_labels(unit));
}

const char *module_argument(const tapvm_unit *unit)
{
    const char *name = tapvm_unit_name(unit);
    usdt_resident(unit_identity(name)->labels);
    return name;
}

const struct tapvm_usdt_function *label_of(tapvm_function *function)
{
    static const char empty[] = "";
    static const struct tapvm_usdt_function nameless = {.size = sizeof nameless,
                                                        .name = empty,
                                                        .module = empty,
                                                        .source_name = empty,
                                                        .calls_warning = empty,
                                                        .source_warning = empty};
    const struct tapvm_usdt_function *labels =
        function ? labels_of(tapvm_function_unit(function)) : NULL;
    /* Volatile, so that both of its ends are really read. */
    const volatile struct tapvm_usdt_function *label =
        labels ? &labels[(uint32_t)tapvm_function_id(function)] : &nameless;
    (void)label->size;
    usdt_resident(label->calls_warning);
    usdt_resident(label->source_name);
    usdt_resident(label->source_warning);
    usdt_resident(label->name);
    usdt_resident(label->module);
    if (labels)
        module_argument(tapvm_function_unit(function));
    return (const struct tapvm_usdt_function *)label;
}
