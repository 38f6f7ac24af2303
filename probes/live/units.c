/* Keeps the list of loaded units, and makes their labels when a probe first needs one. */
#include "probes/live/units.h"

#include "probes/live/short_names.h"
#include "probes/live/sites.h"
#include "probes/support/array.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(offsetof(struct tapvm_usdt_function, short_name) == TAPVM_USDT_NAME_OFFSET,
               "eBPF programs find the struct from its name");

struct listing {
    tapvm_unit *unit;
    uint64_t bytes;
    /* One a function. Set once, by whichever reader gets there first. */
    struct tapvm_usdt_function *_Atomic labels;
};

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static ARRAY(struct listing) listings; /* in order of the unit's address */

/* Where the unit is, or belongs. */
static size_t position_of(const tapvm_unit *unit)
{
    size_t low = 0;
    size_t high = listings.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)listings.items[middle].unit < (uintptr_t)unit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct listing *find(const tapvm_unit *unit)
{
    size_t at = position_of(unit);
    return at < listings.count && listings.items[at].unit == unit ? &listings.items[at] : NULL;
}

void units_add(tapvm_unit *unit, uint64_t bytes)
{
    pthread_rwlock_wrlock(&lock);
    if (ARRAY_RESERVE(&listings, listings.count + 1)) {
        size_t at = position_of(unit);
        struct listing *listing = &listings.items[at];
        memmove(listing + 1, listing, (listings.count++ - at) * sizeof *listing);
        *listing = (struct listing){.unit = unit, .bytes = bytes};
    }
    pthread_rwlock_unlock(&lock);
}

void units_remove(tapvm_unit *unit)
{
    pthread_rwlock_wrlock(&lock);
    struct listing *listing = find(unit);
    if (listing) {
        free(listing->labels);
        size_t at = (size_t)(listing - listings.items);
        memmove(listing, listing + 1, (--listings.count - at) * sizeof *listing);
    }
    pthread_rwlock_unlock(&lock);
}

void units_visit(bool (*visit)(void *data, tapvm_unit *unit, uint64_t bytes), void *data)
{
    pthread_rwlock_rdlock(&lock);
    for (size_t i = 0; i < listings.count; i++)
        if (!visit(data, listings.items[i].unit, listings.items[i].bytes))
            break;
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
    for (uint32_t i = 0; i < count; i++) {
        tapvm_function *function = tapvm_unit_function(unit, i);
        const char *name = tapvm_function_name(function);
        labels[i] = (struct tapvm_usdt_function){.size = sizeof *labels,
                                                 .id = tapvm_function_id(function),
                                                 .name = name,
                                                 .module = module,
                                                 .name_length = (unsigned)strlen(name),
                                                 .module_length = module_length};
    }
    if (short_names_assign(labels, count))
        return labels;
    free(labels);
    return NULL;
}

static const struct tapvm_usdt_function *labels_of(tapvm_unit *unit)
{
    pthread_rwlock_rdlock(&lock);
    struct listing *listing = find(unit);
    struct tapvm_usdt_function *labels = listing ? listing->labels : NULL;
    if (listing && !labels) {
        struct tapvm_usdt_function *made = make_labels(unit);
        if (atomic_compare_exchange_strong(&listing->labels, &labels, made))
            labels = made;
        else
            free(made);
    }
    pthread_rwlock_unlock(&lock);
    return labels;
}

const struct tapvm_usdt_function *units_label(tapvm_function *function)
{
    static const struct tapvm_usdt_function nameless = {
        .size = sizeof nameless, .name = "", .module = ""};
    const struct tapvm_usdt_function *labels =
        function ? labels_of(tapvm_function_unit(function)) : NULL;
    /* Volatile, so that both of its ends are really read. */
    const volatile struct tapvm_usdt_function *label =
        labels ? &labels[(uint32_t)tapvm_function_id(function)] : &nameless;
    (void)label->size;
    (void)label->module_length;
    usdt_resident(label->name);
    usdt_resident(label->module);
    return (const struct tapvm_usdt_function *)label;
}

void units_before_fork(void)
{
    pthread_rwlock_wrlock(&lock);
}

void units_after_fork(bool in_child)
{
    /* The lock remembers its writer by a thread id, which the child does not have. */
    if (in_child)
        pthread_rwlock_init(&lock, NULL);
    else
        pthread_rwlock_unlock(&lock);
}
