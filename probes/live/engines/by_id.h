/* Finds functions by their ids, which may be stale. Callers hold the engines' lock. */
#ifndef PROBES_LIVE_ENGINES_BY_ID_H
#define PROBES_LIVE_ENGINES_BY_ID_H

#include <tapvm/code.h>

/*
 * Calls `visit` once for each id, in no fixed order, with its index among `ids`. The function is
 * NULL if none is loaded with that id, and otherwise stays loaded during the call. False without
 * memory.
 */
bool functions_visit_by_id(const uint64_t *ids, size_t count,
                           void (*visit)(void *data, size_t index, tapvm_function *function),
                           void *data);

#endif
