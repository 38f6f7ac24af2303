/* What the expressions of --show, --where and --key mean at a guest's tracepoint. */
#ifndef BPF_TAPSTAT_VALUES_TRACEPOINT_SCOPE_H
#define BPF_TAPSTAT_VALUES_TRACEPOINT_SCOPE_H

#include "bpf/tapstat/values/value_plan.h"
#include "probes/base/set.h"
#include "vm/symbols/variables/tracepoint_sites.h"

/* Which names the tracepoints so far have had. A zeroed one has seen none. */
struct tracepoint_names {
    struct set uses;     /* of each name in an expression */
    struct set existing; /* strings */
};

/* A value that this tracepoint lacks is null. */
tapvm_error *tracepoint_compile(struct value_plan *plan, const struct tracepoint_site *site,
                                struct tracepoint_names *names, struct capture_program *program);

/* Fails, once for each, for a name that no tracepoint so far has had. */
tapvm_error *tracepoint_names_judge(struct tracepoint_names *names);
void tracepoint_names_clear(struct tracepoint_names *names);

#endif
