/* Arms the tracepoints of each module that a session's selection covers. */
#ifndef BPF_TAPSTAT_VALUES_TRACEPOINT_SELECTION_H
#define BPF_TAPSTAT_VALUES_TRACEPOINT_SELECTION_H

#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/values/tracepoint_scope.h"

/* It stays in place while it is open. Its owner sets the first three. */
struct tracepoint_selection {
    struct value_plan *plan;
    bool is_filtered;     /* --filter is for tracepoints, and not for functions */
    bool wants_goroutine; /* as each capture's last value, which is not shown */

    struct session *session;
    struct set events; /* strings; a probe's tag is an index */
    struct tracepoint_names names;
    bool has_seen_any;
};

/* For `start`, after held_selection_request. */
tapvm_error *tracepoint_selection_open(struct tracepoint_selection *selection,
                                       struct session *session);
void tracepoint_selection_close(struct tracepoint_selection *selection);

/* The event behind a tag of captured__tracepoint. */
const char *tracepoint_event(const struct tracepoint_selection *selection, uint64_t tag);

#endif
