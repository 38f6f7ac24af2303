/*
 * A source of names and positions, such as DWARF. A module asks its providers in turn, and the
 * first that knows answers. It calls them under one lock and on a large stack, so they need no lock
 * of their own, and must not call into symbols.h. Their strings are printable, and live until
 * `close`.
 */
#ifndef VM_SYMBOLS_PROVIDER_H
#define VM_SYMBOLS_PROVIDER_H

#include "vm/symbols/symbols.h"

/* Any member may be NULL. `function` has a body. An answer of NULL or zero means "unknown". */
struct source_provider {
    /* For those that symbols.c lists: at the first question. NULL if the module has no tables. */
    void *(*open)(const struct wasm_module *module);
    void (*close)(void *tables);
    /* As wasm_source. */
    tapvm_source (*locate)(void *tables, uint32_t function, uint32_t offset);
    /* As wasm_source_frames, but the last needs no name. With 0, `locate` gives the only one. */
    size_t (*frames)(void *tables, uint32_t function, uint32_t offset,
                     struct source_frame frames[static SOURCE_MAX_FRAMES]);
    /* As wasm_inlined_function. */
    const char *(*inlined)(void *tables, uint32_t function, size_t index);
    /* For a function that the name section leaves out. */
    const char *(*name)(void *tables, uint32_t function);
    const char *(*source_name)(void *tables, uint32_t function);
    const char *(*language)(void *tables, uint32_t function);
    /* Reads now what `locate` would read on demand. */
    void (*read_all)(void *tables);
    /* What has been found wrong so far: a sentence without a full stop. */
    const char *(*warning)(void *tables);
};

extern const struct source_provider go_provider; /* in go/ */

/*
 * Adds tables from outside the module, to be asked after its own. Call it before the module's
 * names are used. It takes `tables`, and closes them at once if it fails for lack of memory.
 */
bool wasm_add_provider(const struct wasm_module *module, const struct source_provider *provider,
                       void *tables);

/* Likewise, unless it names its functions itself: takes the names of a file that outlives it. */
void wasm_borrow_names(const struct wasm_module *module, const struct wasm_module *container);

/* The tables of that provider, or NULL. The caller holds no lock over what it does with them. */
void *wasm_provider_tables(const struct wasm_module *module,
                           const struct source_provider *provider);

/* Calls `use`, as a provider is called, with each of that provider's tables until it is true. */
void wasm_use_tables(const struct wasm_module *module, const struct source_provider *provider,
                     bool (*use)(void *tables, void *data), void *data);

#endif
