/* Calls between the interpreter and compiled code, in both directions. */
#include "vm/native/native.h"

#include "vm/arch/cpu.h"
#include "vm/interp/ops/interpreter.h"
#include "vm/native/deopt.h"
#include "vm/native/native_abi.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/stack.h"
#include "vm/state/instance.h"
#include "vm/upcalls.h"

_Static_assert(offsetof(struct gate, entry) == 0, "native_enter stores it there");

/* A call from compiled code into the interpreter costs about as much as this many branches. */
#define CROSSING_COST 16

static void *register_for(struct registers *registers, struct register_use *use, tapvm_type type)
{
    if (!take_register(use, type))
        return NULL;
    return type_is_in_vector(type) ? (void *)&registers->vectors[use->vectors - 1]
                                   : (void *)&registers->integers[use->integers - 1];
}

/* A register's upper bits mean nothing, but a slot's must be zero. */
static void read_register(union slot *slot, const void *from, tapvm_type type)
{
    if (type == TAPVM_V128) {
        memcpy(slot, from, sizeof(*slot));
        return;
    }
    memcpy(&slot->bits, from, sizeof(slot->bits));
    if (type == TAPVM_I32 || type == TAPVM_F32)
        slot->bits = (uint32_t)slot->bits;
}

static void write_register(void *to, const union slot *slot, tapvm_type type)
{
    if (type == TAPVM_V128)
        memcpy(to, slot, sizeof(*slot));
    else
        memcpy(to, slot, sizeof(slot->bits));
}

/* Arguments fill the registers. Of the results, only the first has one. */
static void pass(const union slot *slots, const tapvm_type *types, uint32_t count, bool are_results,
                 struct registers *registers, tapvm_store *store)
{
    struct register_use use = {0};
    for (uint32_t i = 0; i < count; i++) {
        void *to = are_results && i ? NULL : register_for(registers, &use, types[i]);
        write_register(to ? to : &store->transfer[i], &slots[i], types[i]);
    }
}

static void receive(union slot *slots, const tapvm_type *types, uint32_t count, bool are_results,
                    struct registers *registers, const tapvm_store *store)
{
    struct register_use use = {0};
    for (uint32_t i = 0; i < count; i++) {
        const void *from = are_results && i ? NULL : register_for(registers, &use, types[i]);
        read_register(&slots[i], from ? from : &store->transfer[i], types[i]);
    }
}

/* For the top frame, whose call has come from compiled code. */
static void begin_call(struct frame *frame)
{
    tapvm_instance *instance = frame->instance;
    tapvm_store *store = instance->store;
    if (instance->native_budget < 0 || store->budget <= CROSSING_COST ||
        instance->stack_limit == TRIPPED_STACK_LIMIT) {
        /* Only if it is spent, or code that often calls out would never gain heat. */
        if (instance->native_budget < 0)
            instance->native_budget = native_budget_for(store);
        safepoint_at_entry(frame);
        store_arm(store);
    } else {
        store->budget -= CROSSING_COST;
    }
    frame->ip = function_entry(frame->function);
}

struct frame *native_run(struct frame *frame, const struct compiled *code, uint32_t loop)
{
    tapvm_instance *instance = frame->instance;
    tapvm_store *store = instance->store;
    const tapvm_signature *signature = frame->function->signature;
    struct registers registers;
    if (!loop)
        pass(frame->slots, signature->parameters, signature->parameter_count, false, &registers,
             store);
    /* The interpreter's code for this frame would have cleared its locals. */
    if (!loop && needs_frame(code->recipe.needs))
        memset(&frame->slots[signature->parameter_count], 0,
               (function_local_count(frame->function) - signature->parameter_count) *
                   sizeof(union slot));

    union {
        struct frame frame;
        char bytes[sizeof(struct frame) + sizeof(struct gate)];
    } record;
    record.frame =
        (struct frame){.caller = frame, .function = &gate_function, .instance = instance};
    struct gate *gate = frame_gate(&record.frame);
    *gate = (struct gate){
        .code = code, .uses_frame = needs_frame(code->recipe.needs), .entered_heat = loop != 0};
    frame->ip = NULL;
    instance->entering_frame = frame;
    instance->entering_loop = loop;
    store_set_top(store, &record.frame);
    stack_forget_end(store);
    native_enter(code->address, &instance->callables[frame->function->index], &registers, gate);

    if (gate->resumed)
        return deopt_finish(store, gate);
    if (exception_is_in_flight(store))
        return exception_unwind(store, frame->caller);
    store_set_top(store, frame);
    if (gate->is_handed_back) {
        if (stack_may_be_full(store, frame, frame->function->frame_bytes))
            stack_check(store);
        begin_call(frame);
        return frame;
    }
    receive(frame->slots, signature->results, signature->result_count, true, &registers, store);
    frame->ip = ip_that_returns;
    return frame;
}

/* Interprets from `frame` until the frame above the boundary returns, to compiled code. */
static void interpret_for_native(struct frame *frame, struct frame *boundary,
                                 const tapvm_signature *signature, struct registers *registers)
{
    tapvm_store *store = frame->instance->store;
    interpret(frame);
    pass(boundary[1].slots, signature->results, signature->result_count, true, registers, store);
    store_set_top(store, boundary->caller);
    stack_forget_end(store);
    frame_gate(boundary->caller)->exit = NULL;
}

/* The outermost compiled frame has jumped to the stub, so the one that it replaced is free. */
static void hand_back(struct frame *top, const tapvm_callable *callable,
                      struct registers *registers)
{
    const tapvm_signature *signature = callable->signature;
    struct frame *frame = top->caller;
    frame->function = callable->function;
    frame->instance = callable->instance;
    receive(frame->slots, signature->parameters, signature->parameter_count, false, registers,
            callable->instance->store);
    clear_slots(&frame->slots[signature->parameter_count]);
    frame_gate(top)->is_handed_back = true;
}

/* Compiled code comes here when its callee has no code, or has code whose entry check failed. */
void native_call_slowly(tapvm_callable *callable, struct registers *registers,
                        const struct native_link *link)
{
    tapvm_instance *instance = callable->instance;
    tapvm_store *store = instance->store;
    const tapvm_signature *signature = callable->signature;
    struct gate *gate = frame_gate(store_top(store));
    if (link->caller == gate->entry)
        return hand_back(store_top(store), callable, registers);
    gate->exit = link;
    struct frame *boundary = push_boundary(store, instance);
    struct frame *frame = push_first_frame(store, callable);
    receive(frame->slots, signature->parameters, signature->parameter_count, false, registers,
            store);

    begin_call(frame);
    interpret_for_native(frame, boundary, signature, registers);
}

struct frame *native_meet_exception(tapvm_instance *instance, const struct compiled *code,
                                    const struct native_site *site)
{
    tapvm_store *store = instance->store;
    const struct frame *top = store_top(store);
    bool is_outermost = frame_gate(top)->exit->caller->caller == frame_gate(top)->entry;
    for (; site; site = image_parent_site(&code->image, site)) {
        struct function *function = &instance->module->functions[site->function];
        uint32_t clause =
            exception_meet(instance, (struct met_frame){function, site->offset, TAPVM_COMPILED},
                           is_outermost && !site->parent ? top->caller : NULL);
        if (clause != NO_CLAUSE) {
            exception_take(store, function, clause, store->transfer);
            return (struct frame *)poll_answer_for(clause);
        }
    }
    return free_guest_stack(store);
}

void native_resume(tapvm_callable *callable, struct registers *registers,
                   const struct native_link *link)
{
    tapvm_store *store = callable->instance->store;
    struct gate *gate = frame_gate(store_top(store));
    /* The interpreter called this frame and takes it back, so coming and going never nests. */
    if (link->caller == gate->entry)
        return;
    if (!gate->resumed) /* an exception passes */
        return;
    gate->exit = link;
    struct frame *boundary = push_boundary(store, callable->instance);
    interpret_for_native(deopt_finish(store, gate), boundary, callable->signature, registers);
}
