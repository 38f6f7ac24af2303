/* Which release of Go made a module. */
#ifndef VM_SYMBOLS_GO_GO_VERSION_H
#define VM_SYMBOLS_GO_GO_VERSION_H

#include "vm/symbols/go/initial_memory.h"

#define GO_VERSION_SIZE 32

struct go_version {
    uint32_t release;           /* 26 for Go 1.26.3; 0 if the text names none */
    char text[GO_VERSION_SIZE]; /* such as "go1.26.3"; printable */
};

/* False unless the producers section names Go's own compiler, which TinyGo's does not. */
bool go_version_from_producers(const struct wasm_module *module, struct go_version *version);

/* For a module without that section: runtime.buildVersion, a variable between the two addresses. */
struct go_version go_version_from_data(const struct initial_memory *memory, uint64_t start,
                                       uint64_t end);

#endif
