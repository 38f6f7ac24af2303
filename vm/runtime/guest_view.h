/* What captures read of a guest. These are the hooks of the same names in runtime_hooks.h. */
#ifndef VM_RUNTIME_GUEST_VIEW_H
#define VM_RUNTIME_GUEST_VIEW_H

#include "probes/core/runtime_state.h"

#include <tapvm/tracer.h>

void view_guest(const tapvm_frame *event, bool has_returned, struct guest_view *view);
size_t event_stack(void *store, struct code_place *places, size_t most, bool *is_cut);
size_t event_callers(void *data, tapvm_caller *callers, size_t most);
/* The same for a guest that has ended, with the frames of its backtrace. */
size_t ended_stack(void *store, struct code_place *places, size_t most, bool *is_cut);

#endif
