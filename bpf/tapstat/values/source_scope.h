/* What names, members and `args` mean in a guest's function: by DWARF, or by Go's tables. */
#ifndef BPF_TAPSTAT_VALUES_SOURCE_SCOPE_H
#define BPF_TAPSTAT_VALUES_SOURCE_SCOPE_H

#include "bpf/tapstat/values/value_plan.h"
#include "probes/base/set.h"
#include "vm/symbols/variables/variables.h"

/* How one of a plan's expressions has fared in all functions so far. */
struct name_outcome {
    const struct expression *expression;
    bool has_worked, has_warned;
    tapvm_error *failure; /* the first, but one of a name that exists comes before others */
};

/* An expression that fails in a function is null there. `outcomes` has struct name_outcome. */
tapvm_error *source_scope_compile(struct value_plan *plan, const struct wasm_module *module,
                                  uint32_t function, struct set *outcomes,
                                  struct capture_program *program);

/* What is left of an expression without its members, indexes and `*`. */
const struct expression *source_root(const struct expression *expression);

/* Its errors have their position. */
tapvm_error *source_resolve(const struct wasm_module *module, uint32_t function,
                            const struct expression *expression, struct source_value *value);

#endif
