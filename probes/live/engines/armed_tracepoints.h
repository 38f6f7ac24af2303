/*
 * The guest's tracepoints that one selection has turned on. A tracepoint is a call of a function
 * that does nothing, and its first argument, the site, says which one it is.
 */
#ifndef PROBES_LIVE_ENGINES_ARMED_TRACEPOINTS_H
#define PROBES_LIVE_ENGINES_ARMED_TRACEPOINTS_H

#include <jansson.h>
#include <tapvm/code.h>

struct armed_tracepoints;

/* NULL without memory. */
struct armed_tracepoints *armed_tracepoints_new(void);
/* Once no tracer uses them. Accepts NULL. */
void armed_tracepoints_free(struct armed_tracepoints *armed);

/* For the watcher. The lists are those of the request `arm`. */
tapvm_error *armed_tracepoints_add(struct armed_tracepoints *armed, const json_t *functions,
                                   const json_t *sites);
/* Changes whenever the answers of armed_tracepoints_use do. */
unsigned armed_tracepoints_revision(const struct armed_tracepoints *armed);

/* From a tracer's callbacks. The second fires captured__tracepoint if the site is armed. */
bool armed_tracepoints_use(const struct armed_tracepoints *armed, tapvm_function *function);
void armed_tracepoints_hit(const struct armed_tracepoints *armed, const tapvm_frame *frame,
                           uint64_t selection);

void armed_tracepoints_after_fork_in_child(void);

#endif
