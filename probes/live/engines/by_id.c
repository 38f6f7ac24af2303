/* Matches a list of function ids with the loaded units, in one pass over those. */
#include "probes/live/engines/by_id.h"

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
    uint64_t a = ((const struct wanted *)left)->id;
    uint64_t b = ((const struct wanted *)right)->id;
    return (a > b) - (a < b);
}

static size_t first_from(const struct search *search, uint64_t id)
{
    size_t low = 0;
    for (size_t high = search->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (search->wanted[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool search_unit(void *data, tapvm_unit *unit)
{
    struct search *search = data;
    uint64_t first = (uint64_t)unit_number(unit) << 32;
    uint64_t end = first + tapvm_unit_function_count(unit);
    for (size_t i = first_from(search, first); i < search->count; i++) {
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
