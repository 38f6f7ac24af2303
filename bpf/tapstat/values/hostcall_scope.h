/* What names and `args` mean in a host call. WASI's parameters are named and decoded. */
#ifndef BPF_TAPSTAT_VALUES_HOSTCALL_SCOPE_H
#define BPF_TAPSTAT_VALUES_HOSTCALL_SCOPE_H

#include "bpf/tapstat/values/value_plan.h"
#include "probes/report/filter.h"

/*
 * Gives the `hostcalls` argument of a selection, for the imports that pass `filter`, and its
 * `capture`, which serves those that are not WASI's. It does value_plan_configure's work too. A
 * name must be a parameter of at least one of those functions, and is null in the others.
 */
tapvm_error *hostcall_programs(struct value_plan *plan, const struct filter *filter,
                               struct capture_settings *settings, struct capture_program *common,
                               json_t **imports);

/* NULL, or a warning with near names if the filter matches no WASI function. */
tapvm_error *hostcall_filter_check(const struct filter *filter);

#endif
