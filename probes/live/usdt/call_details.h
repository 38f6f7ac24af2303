/* Reads a call in progress, from the callbacks of a whole function's entry and return. */
#ifndef PROBES_LIVE_USDT_CALL_DETAILS_H
#define PROBES_LIVE_USDT_CALL_DETAILS_H

#include "probes/capture/capture.h"

#include <tapvm/runtime.h>

const tapvm_runtime *runtime_of_frame(const tapvm_frame *frame);

/* The memory, and up to `most` arguments or results, which it puts in `values`. */
struct capture_source call_source(const tapvm_frame *frame, bool has_returned, tapvm_value *values,
                                  size_t most);

/* Has the memory alone. */
struct tapvm_usdt_call call_detail(const tapvm_frame *frame);
struct tapvm_usdt_call call_detail_on_entry(const tapvm_frame *frame);
/* Adds the results, and renews the memory's size. Gives the first, with an i32 sign-extended. */
uint64_t call_detail_add_results(struct tapvm_usdt_call *detail, const tapvm_frame *frame);

/* Gives the stack's id. It is empty if the language cannot read it. */
uint64_t stack_detail(const tapvm_runtime *runtime, void *stack, struct tapvm_usdt_stack *detail);
struct tapvm_usdt_frame frame_detail(tapvm_function *function, uint32_t offset);
struct tapvm_usdt_value value_detail(const tapvm_value *value);

/* Makes a capture that has only a stack, in the `places` that follow it. `read` may be NULL. */
void places_detail(tapvm_stack_reader *read, void *stack, struct tapvm_usdt_capture *capture,
                   struct tapvm_usdt_place places[static TAPVM_USDT_MAX_PLACES]);

#endif
