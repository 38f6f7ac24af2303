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
    struct tapvm_usdt_function *labels; /* room for one a function; they never move */
    uint32_t count;
    struct set names; /* empty until the unit has grown */
};

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct set entries;

STATIC_FORK_GUARD(.rwlock = &lock)

static struct entry *find(const tapvm_unit *unit)
{
    return set_find(&entries, (const void *)&unit, sizeof(void *));
}

void labels_forget(const tapvm_unit *unit)
{
    pthread_rwlock_wrlock(&lock);
    struct entry *entry = find(unit);
    if (entry) {
        set_clear(&entry->names);
        free(entry->labels);
        set_remove(&entries, entry);
    }
    pthread_rwlock_unlock(&lock);
}

/* It asks the language, so not under the lock. */
static struct tapvm_usdt_function describe(tapvm_unit *unit, uint32_t index)
{
    tapvm_function *function = tapvm_unit_function(unit, index);
    const char *name = tapvm_function_name(function);
    const char *source_name = function_source_name(function);
    return (struct tapvm_usdt_function){.id = tapvm_function_id(function),
                                        .name = name,
                                        .name_length = (unsigned)strlen(name),
                                        .source_name = source_name ? source_name : name};
}

static void add_unit(struct tapvm_usdt_function *labels, uint32_t count, tapvm_unit *unit)
{
    const char *module = tapvm_unit_name(unit);
    unsigned module_length = (unsigned)strlen(module);
    const tapvm_runtime *runtime = instrumenter_runtime(unit_instrumenter(unit));
    void *data = tapvm_unit_data(unit);
    const char *calls_warning = runtime->calls_warning ? runtime->calls_warning(data) : "";
    const char *source_warning = runtime->source_warning ? runtime->source_warning(data) : "";
    for (uint32_t i = 0; i < count; i++) {
        labels[i].size = sizeof *labels;
        labels[i].module = module;
        labels[i].module_length = module_length;
        labels[i].calls_warning = calls_warning;
        labels[i].source_warning = source_warning;
    }
}

/* For the functions that the unit has now. False without memory. */
static bool make_labels(tapvm_unit *unit)
{
    uint32_t count = tapvm_unit_function_count(unit);
    struct tapvm_usdt_function *labels = calloc(unit_most_functions(unit), sizeof *labels);
    if (!labels)
        return false;
    for (uint32_t i = 0; i < count; i++)
        labels[i] = describe(unit, i);
    add_unit(labels, count, unit);
    size_t most_entries = short_names_assign(labels, count) ? SIZE_MAX : 0;

    pthread_rwlock_wrlock(&lock);
    struct entry *entry =
        set_add_within(&entries, most_entries, (const void *)&unit, sizeof(void *), sizeof *entry);
    /* Another thread may have been quicker. */
    if (entry && !entry->labels)
        *entry = (struct entry){.unit = unit, .labels = labels, .count = count};
    else
        free(labels);
    pthread_rwlock_unlock(&lock);
    return entry != NULL;
}

/* Under the lock. True too without memory, since a suffix is always safe. */
static bool is_name_taken(struct entry *entry, const struct tapvm_usdt_function *label)
{
    for (uint32_t i = entry->names.count ? entry->count : 0; i < entry->count; i++) {
        const struct tapvm_usdt_function *earlier = &entry->labels[i];
        if (!set_add(&entry->names, earlier->name, earlier->name_length, earlier->name_length)) {
            set_clear(&entry->names);
            return true;
        }
    }
    size_t known = entry->names.count;
    set_add(&entry->names, label->name, label->name_length, label->name_length);
    return entry->names.count == known;
}

/* For a function that was added to its unit. */
static void append_label(tapvm_unit *unit, uint32_t index)
{
    struct tapvm_usdt_function label = describe(unit, index);
    add_unit(&label, 1, unit);
    pthread_rwlock_wrlock(&lock);
    struct entry *entry = find(unit);
    if (entry->count == index) {
        short_name_assign(&label, index, is_name_taken(entry, &label));
        entry->labels[entry->count++] = label;
    }
    pthread_rwlock_unlock(&lock);
}

/* NULL without memory. */
static const struct tapvm_usdt_function *own_label(tapvm_function *function)
{
    tapvm_unit *unit = tapvm_function_unit(function);
    uint32_t index = (uint32_t)tapvm_function_id(function);
    for (;;) {
        pthread_rwlock_rdlock(&lock);
        const struct entry *entry = find(unit);
        const struct tapvm_usdt_function *labels = entry ? entry->labels : NULL;
        uint32_t count = entry ? entry->count : 0;
        pthread_rwlock_unlock(&lock);
        if (index < count)
            return &labels[index];
        if (labels)
            append_label(unit, count);
        else if (!make_labels(unit))
            return NULL;
    }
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
    const struct tapvm_usdt_function *own = function ? own_label(function) : NULL;
    /* Volatile, so that both of its ends are really read. */
    const volatile struct tapvm_usdt_function *label = own ? own : &nameless;
    (void)label->size;
    usdt_resident(label->calls_warning);
    usdt_resident(label->source_name);
    usdt_resident(label->source_warning);
    usdt_resident(label->name);
    usdt_resident(label->module);
    if (own)
        module_argument(tapvm_function_unit(function));
    return (const struct tapvm_usdt_function *)label;
}
