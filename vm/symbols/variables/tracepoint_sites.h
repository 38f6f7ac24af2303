/* Finds the tracepoints that a module declares, by the convention of docs/tapstat-events.md. */
#ifndef VM_SYMBOLS_VARIABLES_TRACEPOINT_SITES_H
#define VM_SYMBOLS_VARIABLES_TRACEPOINT_SITES_H

#include "vm/module/wasm_module.h"

#define TRACEPOINT_MAX_VALUES 16

/* Each is its letter in a site's description. */
enum tracepoint_type {
    TRACEPOINT_SIGNED = 'i',
    TRACEPOINT_UNSIGNED = 'u',
    TRACEPOINT_FLOAT = 'f',
    TRACEPOINT_POINTER = 'p',
    TRACEPOINT_STRING = 's', /* it ends with a NUL */
    TRACEPOINT_TEXT = 't',   /* two arguments: its address and its length */
};

/* Its texts are printable, and last for the visit. */
struct tracepoint_site {
    uint32_t address;
    char *event; /* provider:name */
    size_t value_count;
    struct tracepoint_value {
        char *name;
        enum tracepoint_type type;
        uint32_t argument; /* of the function that is called; in Go, a word of its frame */
    } values[TRACEPOINT_MAX_VALUES];
};

/* Whether tracepoints call this function. */
bool is_tracepoint_function(const struct wasm_module *module, uint32_t function);

typedef tapvm_error *tracepoint_visitor(void *context, const struct tracepoint_site *site);

/* Stops at the first error. */
tapvm_error *tracepoint_sites_visit(const struct wasm_module *module, tracepoint_visitor *visit,
                                    void *context);

/* "signed", "float" … */
const char *tracepoint_type_name(enum tracepoint_type type);

#endif
