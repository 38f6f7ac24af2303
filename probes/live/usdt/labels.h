/* How the probes name a function. Any thread may call these, from a tracer's callback too. */
#ifndef PROBES_LIVE_USDT_LABELS_H
#define PROBES_LIVE_USDT_LABELS_H

#include <tapvm/code.h>
#include <tapvm/usdt.h>

/*
 * Resident, and good while the function's unit is loaded. The first call for a unit reads all its
 * names. For NULL, and without memory, the label is empty.
 */
const struct tapvm_usdt_function *label_of(tapvm_function *function);

/* The unit's name for a probe, with all of its struct tapvm_usdt_module resident. */
const char *module_argument(const tapvm_unit *unit);

/* When the unit is unloaded. */
void labels_forget(const tapvm_unit *unit);

#endif
