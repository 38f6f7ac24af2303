/* Which wasm parameters and results hold those of the source. */
#ifndef VM_SYMBOLS_VARIABLES_DEBUG_PARAMETERS_H
#define VM_SYMBOLS_VARIABLES_DEBUG_PARAMETERS_H

#include "vm/symbols/variables/debug_locations.h"
#include "vm/symbols/variables/passing.h"

struct parameter {
    const char *name;       /* or NULL */
    enum presence presence; /* its value can be read only if it is PRESENT */
    struct source_value value;
    /* Private. */
    struct passing passing;
};

struct parameters {
    /* A hidden pointer for the result comes first, and one for variable arguments last. */
    struct parameter items[SOURCE_MAX_PARAMETERS + 2];
    uint32_t count;
    struct parameter result;
};

/* False if DWARF does not describe them, or there are too many. */
bool debug_read_parameters(struct debug_info *info, uint32_t function, struct parameters *found);

#endif
