/* What a loaded component holds. */
#ifndef VM_COMPONENT_LINKED_COMPONENT_H
#define VM_COMPONENT_LINKED_COMPONENT_H

#include "vm/component/component.h"

/* A core function that a step makes. Its names are printable. */
struct prepared_function {
    const tapvm_signature *signature; /* interned */
    const char *interface;
    char *name;
};

struct tapvm_component {
    tapvm_engine *engine;
    struct wasm_component *wasm;
    char *name;
    tapvm_module **modules;
    tapvm_module *main_module;

    /* Set by linking, and `interfaces` last. The host's rows are NULL for what a guest defines. */
    const struct host_interface *const *interfaces;
    const struct host_method **methods;     /* by function */
    const struct host_resource **resources; /* by resource */
    struct prepared_function *prepared;     /* by step */
    uint32_t most_imports;                  /* of any core instance */
};

#endif
