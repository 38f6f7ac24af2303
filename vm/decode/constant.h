/* Reads and validates constant expressions. */
#ifndef VM_DECODE_CONSTANT_H
#define VM_DECODE_CONSTANT_H

#include "vm/decode/type_stack.h"

/* Serves all of a module's expressions. It starts zeroed but for the first member. */
struct constant_reader {
    bool *is_referenced; /* for each function; an expression sets it for those that it names */
    struct type_stack stack;
};

/* It may read the first `global_count` globals. A failure is left in `reader`. */
struct wasm_constant read_constant_expression(struct constant_reader *constants,
                                              struct reader *reader,
                                              const struct wasm_module *module,
                                              uint32_t global_count, wasm_type expected);
void constant_reader_free(struct constant_reader *constants);

#endif
