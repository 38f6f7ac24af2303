/* Copies of modules with their symbols applied: one for each distinct module, within a limit. */
#ifndef BPF_TAPSTAT_TARGET_COPY_POOL_H
#define BPF_TAPSTAT_TARGET_COPY_POOL_H

#include "bpf/tapstat/target/process.h"
#include "probes/base/set.h"
#include "vm/symbols/aside/symbol_file.h"
#include "vm/symbols/aside/symbol_paths.h"

struct copy {
    struct wasm_module *wasm;
    bool has_given_symbols, has_linked_symbols;
    struct symbol_file *linked[WASM_MAX_LINKS];
    struct set names; /* those of its functions that were asked for */
    size_t users;     /* the caller's count */
};

/* Start with `{.symbols = symbols}`. */
struct copy_pool {
    struct symbol_paths *symbols;
    ARRAY(struct copy *) copies;
    struct set warnings; /* those shown so far */
};

/* `module` is an item of the reply to `modules`. The copy lasts until a sweep finds it unused. */
tapvm_error *copy_pool_obtain(struct copy_pool *pool, struct process *process, const json_t *module,
                              struct copy **copy);
/* Frees it now, if it is unused. */
void copy_pool_drop(struct copy_pool *pool, struct copy *copy);

/* Shows what has turned out to be wrong with their tables, and frees the unused. */
void copy_pool_sweep(struct copy_pool *pool);
/* Shows a warning and frees it, unless it has been shown before, or too many have. */
void copy_pool_warn(struct copy_pool *pool, tapvm_error *warning);
void copy_pool_free(struct copy_pool *pool);

/* As wasm_function_name, but it lives as long as the copy. */
const char *copy_function_name(struct copy *copy, uint32_t function);

#endif
