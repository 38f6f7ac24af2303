/* Names that stay distinct in a tool that keeps only 63 bytes of a string, as bpftrace does. */
#ifndef PROBES_LIVE_USDT_SHORT_NAMES_H
#define PROBES_LIVE_USDT_SHORT_NAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <tapvm/usdt.h>

/*
 * Sets the zeroed `short_name` of each of one unit's functions from its `name`. One that is not
 * unique gets "#INDEX" after it, and one that is too long "...#INDEX". False without memory.
 */
bool short_names_assign(struct tapvm_usdt_function *functions, size_t count);

/* For one more, named after the others. `is_taken` says that one of them has its name. */
void short_name_assign(struct tapvm_usdt_function *function, size_t index, bool is_taken);

#endif
