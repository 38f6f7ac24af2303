/* The capture programs of one selection, and the probe that passes on what they copy from calls. */
#ifndef PROBES_LIVE_ENGINES_CAPTURES_H
#define PROBES_LIVE_ENGINES_CAPTURES_H

#include "probes/capture/capture.h"

#include <tapvm/tracer.h>

#define MAX_CAPTURE_PROGRAMS 4096
#define MAX_CAPTURED_FUNCTIONS (1 << 18)

struct captures;

/* The program is that of every function which gets none of its own. */
tapvm_error *captures_new(json_t *program, struct captures **captures);
/* Once no tracer runs them. Accepts NULL. */
void captures_free(struct captures *captures);

/* For the calls that begin from now on. `ids` is a list of function ids. For the watcher. */
tapvm_error *captures_assign(struct captures *captures, json_t *program, const json_t *ids);

/* What a program may read at a function's entry, with room for it. */
struct call_entry {
    struct capture_source source;
    tapvm_value arguments[128];
    tapvm_place places[TAPVM_USDT_MAX_PLACES];
};

/* False if the runtime cannot show its guest. Otherwise the second may add the stack. */
bool call_entry_read(struct call_entry *entry, const tapvm_frame *frame);
void call_entry_read_stack(struct call_entry *entry, const tapvm_frame *frame);

/* From a tracer's callbacks. The second fires captured__function__return. */
void captures_enter(const struct captures *captures, const tapvm_frame *frame);
void captures_return(const struct captures *captures, const tapvm_frame *frame, bool unwound,
                     uint64_t duration_ns, uint64_t selection);

/* `programs` is a selection's `hostcalls`: a list of {program, imports: [[module, name], ...]}. */
tapvm_error *captures_assign_imports(struct captures *captures, json_t *programs);

/* Likewise, for captured__hostcall__return. */
void captures_enter_host(const struct captures *captures, const tapvm_hostcall *call);
void captures_return_from_host(const struct captures *captures, const tapvm_hostcall *call,
                               uint64_t selection);

void captures_after_fork_in_child(void);

#endif
