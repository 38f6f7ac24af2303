/* Guest stacks as the framework reads them: at an event, or through a tapvm_thread. */
#ifndef PROBES_CORE_GUEST_STACK_H
#define PROBES_CORE_GUEST_STACK_H

#include <tapvm/runtime.h>

/* What `read` gives, by id. Nothing if it or `stack` is NULL. Uses 16 bytes of stack a frame. */
size_t stack_read_places(tapvm_stack_reader *read, void *stack, tapvm_place *places, size_t most,
                         bool *is_cut);

/* Has the next tapvm_thread_answer of each thread record its stack. */
void thread_records_ask(void);
/* Visits every tapvm_thread of the process. `visit` only copies what it is shown. */
void thread_records_visit(uint32_t most_frames, tapvm_stack_visitor *visit, void *data);

/* tapvm_thread_set_state, without live tracing. */
void thread_record_set_state(tapvm_thread *thread, tapvm_thread_state state,
                             const char *host_module, const char *host_call);
bool thread_record_is_idle(const tapvm_thread *thread);

/* For `thread_chain` in the reply to `stack_layout`. */
long long thread_chain_offset(void);

#endif
