/*
 * Names mean something else in each function, so each that a selection matches gets a capture
 * program of its own, from the tracer's copy of its module.
 */
#ifndef BPF_TAPSTAT_VALUES_NAMED_CAPTURES_H
#define BPF_TAPSTAT_VALUES_NAMED_CAPTURES_H

#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/values/value_plan.h"
#include "probes/base/set.h"

struct named_captures {
    struct session *session;
    struct value_plan *plan;
    struct set outcomes; /* of struct name_outcome */
};

/* For `start`, after held_selection_capture. It does nothing for a plan without names. */
tapvm_error *named_captures_open(struct named_captures *captures, struct session *session,
                                 struct value_plan *plan);
/* Accepts a zeroed one. */
void named_captures_close(struct named_captures *captures);

#endif
