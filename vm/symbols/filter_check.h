/* Says why a --filter matches none of a module's functions. */
#ifndef VM_SYMBOLS_FILTER_CHECK_H
#define VM_SYMBOLS_FILTER_CHECK_H

#include "probes/report/filter.h"
#include "vm/module/wasm_module.h"

/* A warning to show and free, or NULL if the filter is NULL or matches a function with a body. */
tapvm_error *filter_check(const struct filter *filter, const struct wasm_module *module);

/* filter_survey_add_inlined, for each function of the module. */
void filter_check_inlined(struct filter_survey *survey, const struct wasm_module *module);

#endif
