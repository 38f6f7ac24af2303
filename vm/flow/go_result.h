/*
 * Go's tables say where a function's results start, but not what they are. The code does: it stores
 * a bool with i64.store8, and the rest of that word then holds whatever was there before.
 */
#ifndef VM_FLOW_GO_RESULT_H
#define VM_FLOW_GO_RESULT_H

#include "vm/module/wasm_module.h"

struct go_store {
    uint8_t bytes; /* 0 if there is none */
    bool is_float;
};

/* The function's narrowest store to the address `offset` bytes above SP. */
struct go_store go_store_to_frame(const struct wasm_module *module, uint32_t function,
                                  uint64_t offset);

#endif
