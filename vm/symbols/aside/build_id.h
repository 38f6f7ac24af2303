/* https://github.com/WebAssembly/tool-conventions/blob/main/BuildId.md */
#ifndef VM_SYMBOLS_ASIDE_BUILD_ID_H
#define VM_SYMBOLS_ASIDE_BUILD_ID_H

#include "vm/module/wasm_module.h"

#define BUILD_ID_SECTION "build_id"
#define MAX_BUILD_ID_BYTES 64

struct build_id {
    char
        text[2 * MAX_BUILD_ID_BYTES + 1]; /* hexadecimal; empty if there is none, or a longer one */
};

struct build_id build_id_in(struct wasm_bytes section);
struct build_id wasm_build_id(const struct wasm_module *module);

#endif
