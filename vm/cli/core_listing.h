/* Lists a core dump. It may come from anywhere, so none of it is trusted. */
#ifndef VM_CLI_CORE_LISTING_H
#define VM_CLI_CORE_LISTING_H

#include "vm/module/wasm_module.h"

bool module_is_core_dump(const struct wasm_module *module);

/* To standard output. A damaged dump prints nothing. */
tapvm_error *core_list(const struct wasm_module *dump);

#endif
