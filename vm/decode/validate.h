/* Checks function bodies. One validator serves a whole module, so that bodies allocate nothing. */
#ifndef VM_DECODE_VALIDATE_H
#define VM_DECODE_VALIDATE_H

#include "vm/module/reader.h"

/* What bodies are checked against, beyond the module itself. */
struct code_context {
    const bool *is_referenced; /* for each function: may ref.func name it? */
    uint32_t data_count;
    bool lacks_data_count; /* there are data segments, but no section says how many */
};

/*
 * Reads the bodies of the module's own functions, and fills in the rest of each wasm_function and
 * the module's counter_count. A failure is left in the reader.
 */
void validate_bodies(struct reader *reader, struct wasm_module *module,
                     const struct code_context *context);

#endif
