/* What captures read of a guest. These are callbacks of <tapvm/runtime.h>. */
#ifndef VM_RUNTIME_GUEST_VIEW_H
#define VM_RUNTIME_GUEST_VIEW_H

#include <tapvm/runtime.h>

void view_guest(const tapvm_frame *event, bool has_returned, tapvm_guest_view *view);
size_t event_stack(void *store, tapvm_caller *frames, size_t most, bool *is_cut);
/* The same for a guest that has ended, with the frames of its backtrace. */
size_t ended_stack(void *store, tapvm_caller *frames, size_t most, bool *is_cut);

#endif
