/* Matches a list of function ids with the loaded units, in one pass over those. */
#include "probes/live/engines/by_id.h"

#include "probes/base/array.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/engines/engines.h"

#include <stdlib.h>

struct wanted {
    uint64_t id;
    size_t index;
    bool is_found;
};

struct search {
    struct wanted *wanted; /* by rising id */
    size_t count;
    void (*visit)(void *data, size_t index, tapvm_function *function);
    void *data;
};

static int by_id(const void *left, const void *right)
{
    const struct wanted *a = left, *b = right;
    return ASCENDING(a->id, b->id);
}

static bool search_unit(void *data, tapvm_unit *unit)
{
    struct search *search = data;
    uint64_t first = (uint64_t)unit_number(unit) << 32;
    uint64_t end = first + tapvm_unit_function_count(unit);
    size_t start = PARTITION_POINT(i, search->count, search->wanted[i].id < first);
    for (size_t i = start; i < search->count; i++) {
        struct wanted *wanted = &search->wanted[i];
        if (wanted->id >= end)
            break;
        wanted->is_found = true;
        search->visit(search->data, wanted->index, tapvm_unit_function(unit, (uint32_t)wanted->id));
    }
    return true;
}

bool functions_visit_by_id(const uint64_t *ids, size_t count,
                           void (*visit)(void *data, size_t index, tapvm_function *function),
                           void *data)
{
    struct search search = {calloc(count + 1, sizeof(struct wanted)), count, visit, data};
    if (!search.wanted)
        return false;
    for (size_t i = 0; i < count; i++)
        search.wanted[i] = (struct wanted){.id = ids[i], .index = i};
    qsort(search.wanted, count, sizeof(struct wanted), by_id);
    engines_visit_units(search_unit, &search);
    for (size_t i = 0; i < count; i++)
        if (!search.wanted[i].is_found)
            visit(data, search.wanted[i].index, NULL);
    free(search.wanted);
    return true;
}
