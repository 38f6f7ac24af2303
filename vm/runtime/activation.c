/* Pushes the frames with which a call from C begins. */
#include "vm/runtime/activation.h"

#include "vm/runtime/stack.h"
#include "vm/state/instance.h"
#include "vm/upcalls.h"

__thread struct activation *current_activation;

struct frame *push_boundary(tapvm_store *store, tapvm_instance *instance)
{
    struct frame *boundary = free_guest_stack(store);
    *boundary = (struct frame){.caller = store_top(store), .ip = boundary_ip, .instance = instance};
    store_set_top(store, boundary);
    return boundary;
}

struct frame *push_first_frame(tapvm_store *store, const tapvm_callable *callable)
{
    struct frame *frame = store_top(store) + 1;
    *frame = (struct frame){
        .caller = store_top(store), .function = callable->function, .instance = callable->instance};
    clear_slots(&frame->slots[callable->signature->parameter_count]);
    store_set_top(store, frame);
    if (stack_may_be_full(store, frame, callable->function->frame_bytes))
        stack_check(store);
    return frame;
}
