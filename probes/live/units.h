/*
 * The units loaded in any engine of this process, and how the probes name their functions. Any
 * thread may call these, from inside a tracer's callback too.
 */
#ifndef PROBES_LIVE_UNITS_H
#define PROBES_LIVE_UNITS_H

#include <tapvm/code.h>
#include <tapvm/usdt.h>

/* Without memory the unit goes unlisted, and its functions unnamed. */
void units_add(tapvm_unit *unit, uint64_t bytes);
void units_remove(tapvm_unit *unit);

/* Until `visit` returns false. No unit comes or goes meanwhile. */
void units_visit(bool (*visit)(void *data, tapvm_unit *unit, uint64_t bytes), void *data);

/*
 * Resident, and good while the function's unit is loaded. The first call for a unit reads all its
 * names. `function` may be NULL.
 */
const struct tapvm_usdt_function *units_label(tapvm_function *function);

void units_before_fork(void);
void units_after_fork(bool in_child);

#endif
