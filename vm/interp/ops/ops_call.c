/* The handlers that push and pop frames. A guest call never grows the native stack. */
#include "vm/interp/ops/handler.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/host_call.h"
#include "vm/runtime/stack.h"

OUT_OF_LINE static OP(poll_at_entry)
{
    frame->ip = NULL;
    safepoint_at_entry(frame);
    budget = instance->store->budget;
    FORGET_ACCUMULATORS();
    ip = function_entry(frame->function);
    TAIL return RUN(ip);
}

/* The cells that all calls end with. */
struct call_operands {
    cell frame_bytes;
    cell argument_count;
    cell arguments[]; /* and after them the result slot */
};

#define CALL_OPERANDS(n) ((const struct call_operands *)&OPERAND(n))

INLINE void note_return_address(struct frame *frame, const struct call_operands *call,
                                size_t argument_count)
{
    frame->ip = call->arguments + argument_count + 1;
}

INLINE struct frame *push_frame(struct frame *frame, const struct call_operands *call,
                                size_t argument_count, bool has_vectors, struct function *function,
                                tapvm_instance *instance)
{
    note_return_address(frame, call, argument_count);
    struct frame *callee = (struct frame *)((char *)frame + call->frame_bytes);
    callee->caller = frame;
    callee->function = function;
    callee->instance = instance;
    callee->depth = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < argument_count; i++) {
        if (has_vectors)
            callee->slots[i] = *slot_at(frame, call->arguments[i]);
        else
            callee->slots[i].bits = slot_at(frame, call->arguments[i])->bits;
    }
    clear_slots(&callee->slots[argument_count]);
    store_set_top(instance->store, callee);
    return callee;
}

OUT_OF_LINE static OP(check_stack)
{
    stack_check(instance->store);
    FORGET_ACCUMULATORS();
    ip = function_entry(frame->function);
    TAIL return RUN(ip);
}

#define BEGIN(callee)                                                                              \
    if (UNLIKELY(stack_may_be_full(instance->store, frame, (callee)->frame_bytes)))                \
        TAIL return PASS_TO(check_stack, ip);                                                      \
    if (UNLIKELY(--budget == 0))                                                                   \
        TAIL return PASS_TO(poll_at_entry, ip);                                                    \
    ip = function_entry(callee);                                                                   \
    TAIL return RUN(ip);

#define ENTER(callee, call, argument_count, has_vectors)                                           \
    frame = push_frame(frame, call, argument_count, has_vectors, callee, instance);                \
    BEGIN(callee)

#define CALL_HANDLER(name, argument_count)                                                         \
    TERMINATOR(name, {                                                                             \
        struct function *callee = pointer_at(&OPERAND(0));                                         \
        ENTER(callee, CALL_OPERANDS(2), argument_count, false)                                     \
    })
CALL_HANDLER(call_0, 0)
CALL_HANDLER(call_1, 1)
CALL_HANDLER(call_2, 2)
CALL_HANDLER(call_3, 3)
CALL_HANDLER(call_4, 4)
CALL_HANDLER(call_many, CALL_OPERANDS(2)->argument_count)
const struct terminator call_ops[CALL_FORMS] = {
    HANDLERS_OF(call_0), HANDLERS_OF(call_1), HANDLERS_OF(call_2),
    HANDLERS_OF(call_3), HANDLERS_OF(call_4), HANDLERS_OF(call_many),
};

#define ENTER_CALLABLE(callable, call, has_vectors)                                                \
    struct function *callee = (callable)->function;                                                \
    instance = (callable)->instance;                                                               \
    memory = instance->memory_base;                                                                \
    ENTER(callee, call, (call)->argument_count, has_vectors)

#define CALL_BY_INDEX_HANDLER(name, has_vectors)                                                   \
    TERMINATOR(name, {                                                                             \
        const tapvm_callable *callable = instance->callables[OPERAND(0)].target;                   \
        ENTER_CALLABLE(callable, CALL_OPERANDS(1), has_vectors)                                    \
    })                                                                                             \
    const struct terminator name##_op = HANDLERS_OF(name);
CALL_BY_INDEX_HANDLER(call_import, false)
CALL_BY_INDEX_HANDLER(call_with_vectors, true)

OUT_OF_LINE static OP(trap_at_element)
{
    note_return_address(frame, CALL_OPERANDS(4), CALL_OPERANDS(4)->argument_count);
    trap_raise_at_element(instance, OPERAND(1), SLOT(0)->bits);
}

#define FIND_ELEMENT(callable)                                                                     \
    const struct table *table = instance->tables[OPERAND(1)];                                      \
    const tapvm_callable *callable =                                                               \
        SLOT(0)->bits < table->size ? table->items[SLOT(0)->bits] : NULL;                          \
    if (UNLIKELY(!callable || !signature_matches(callable->signature, pointer_at(&OPERAND(2)))))   \
        TAIL return PASS_TO(trap_at_element, ip);

#define CALL_INDIRECT_HANDLER(name, has_vectors)                                                   \
    TERMINATOR(name,                                                                               \
               {FIND_ELEMENT(callable) ENTER_CALLABLE(callable, CALL_OPERANDS(4), has_vectors)})   \
    const struct terminator name##_op = HANDLERS_OF(name);
CALL_INDIRECT_HANDLER(call_indirect, false)
CALL_INDIRECT_HANDLER(call_indirect_with_vectors, true)

OUT_OF_LINE static OP(trap_at_null_function)
{
    note_return_address(frame, CALL_OPERANDS(1), CALL_OPERANDS(1)->argument_count);
    trap_raise(instance->store, TRAP_NULL_FUNCTION);
}

#define TAKE_REFERENCE(callable)                                                                   \
    const tapvm_callable *callable = SLOT(0)->ref;                                                 \
    if (UNLIKELY(!callable))                                                                       \
        TAIL return PASS_TO(trap_at_null_function, ip);

#define CALL_REF_HANDLER(name, has_vectors)                                                        \
    TERMINATOR(name,                                                                               \
               {TAKE_REFERENCE(callable) ENTER_CALLABLE(callable, CALL_OPERANDS(1), has_vectors)}) \
    const struct terminator name##_op = HANDLERS_OF(name);
CALL_REF_HANDLER(call_ref, false)
CALL_REF_HANDLER(call_ref_with_vectors, true)

/* The frame, which has the arguments in its first slots, becomes the callee's. */
#define TAKE_OVER(callable, argument_count)                                                        \
    struct function *callee = (callable)->function;                                                \
    instance = (callable)->instance;                                                               \
    memory = instance->memory_base;                                                                \
    clear_slots(&frame->slots[argument_count]);                                                    \
    frame->function = callee;                                                                      \
    frame->instance = instance;                                                                    \
    BEGIN(callee)

/* Observers read the old locals, and may have this very code freed. */
OUT_OF_LINE static void end_observed_call(struct frame *frame, const struct call_operands *call)
{
    size_t count = call->argument_count;
    union slot arguments[count + 1];
    for (size_t i = 0; i < count; i++)
        arguments[i] = *slot_at(frame, call->arguments[i]);
    note_return_address(frame, call, count);
    open_sites_tail_call(frame, TAPVM_INTERPRETED);
    memcpy(frame->slots, arguments, count * sizeof(*arguments));
}

/* In these two `ip` points to the call's operands, and `acc` is the callable. */
OUT_OF_LINE static OP(replace_observed_frame)
{
    const tapvm_callable *callable = (const tapvm_callable *)acc;
    end_observed_call(frame, (const struct call_operands *)ip);
    FORGET_ACCUMULATORS();
    TAKE_OVER(callable, callable->signature->parameter_count)
}

OUT_OF_LINE static OP(replace_frame)
{
    if (UNLIKELY(frame_has_open_sites(instance->store, frame)))
        TAIL return PASS_TO(replace_observed_frame, ip);
    const struct call_operands *call = (const struct call_operands *)ip;
    for (size_t i = 0; i < call->argument_count; i++) {
        /* In halves, since a whole slot would stall after a scalar's narrow write. */
        const volatile uint64_t *from = &slot_at(frame, call->arguments[i])->bits;
        uint64_t halves[] = {from[0], from[1]};
        memcpy(&frame->slots[i], halves, sizeof(halves));
    }
    TAKE_OVER((const tapvm_callable *)acc, call->argument_count)
}

#define REPLACE_FRAME(callable, first_operand)                                                     \
    acc = (uintptr_t)(callable);                                                                   \
    TAIL return PASS_TO(replace_frame, &OPERAND(first_operand));

TERMINATOR(tail_call, REPLACE_FRAME(instance->callables[OPERAND(0)].target, 1))
const struct terminator tail_call_op = HANDLERS_OF(tail_call);

TERMINATOR(tail_call_indirect, {FIND_ELEMENT(callable) REPLACE_FRAME(callable, 4)})
const struct terminator tail_call_indirect_op = HANDLERS_OF(tail_call_indirect);

TERMINATOR(tail_call_ref, {TAKE_REFERENCE(callable) REPLACE_FRAME(callable, 1)})
const struct terminator tail_call_ref_op = HANDLERS_OF(tail_call_ref);

#define POP_FRAME()                                                                                \
    frame = frame->caller;                                                                         \
    ip = frame->ip;                                                                                \
    instance = frame->instance;                                                                    \
    memory = instance->memory_base;                                                                \
    store_set_top(instance->store, frame)

#define RESULT_SLOT() slot_at(frame, ip[-1])

TERMINATOR(return_none, {
    POP_FRAME();
    TAIL return RUN(ip);
})
const struct terminator return_none_op = HANDLERS_OF(return_none);

#define RETURN_HANDLER(place)                                                                      \
    TERMINATOR(return_##place, {                                                                   \
        acc = INPUT(i64, place, 0);                                                                \
        POP_FRAME();                                                                               \
        RESULT_SLOT()->bits = acc;                                                                 \
        TAIL return RUN(ip);                                                                       \
    })
RETURN_HANDLER(SLOT)
RETURN_HANDLER(ACC)
const struct terminator return_one_ops[] = {
    [IN_SLOT] = HANDLERS_OF(return_SLOT),
    [IN_ACC] = HANDLERS_OF(return_ACC),
};

/* The caller's slots lie below the results, so copying upwards is safe. */
#define RETURN_SLOTS(first, count)                                                                 \
    const union slot *results = (first);                                                           \
    size_t result_count = (count);                                                                 \
    acc = results->bits;                                                                           \
    POP_FRAME();                                                                                   \
    for (size_t i = 0; i < result_count; i++)                                                      \
        RESULT_SLOT()[i] = results[i];                                                             \
    TAIL return RUN(ip);

TERMINATOR(return_many, RETURN_SLOTS(SLOT(0), OPERAND(1)))
const struct terminator return_many_op = HANDLERS_OF(return_many);

static OP(return_first_slots)
{
    RETURN_SLOTS(frame->slots, frame->function->signature->result_count)
}

static OP(call_host)
{
    host_call(frame);
    if (UNLIKELY(exception_is_in_flight(instance->store))) {
        CONTINUE_WITH(exception_unwind(instance->store, frame))
    }
    FORGET_ACCUMULATORS();
    TAIL return PASS_TO(return_first_slots, ip);
}

static OP(choose_code)
{
    CONTINUE_WITH(function_begin(frame))
}

static OP(leave_interpreter)
{
    instance->store->budget = budget;
}

static op_handler *const choosing_op = choose_code;
const cell *const entry_that_chooses = (const cell *)&choosing_op;

static op_handler *const returning_op = return_first_slots;
const cell *const ip_that_returns = (const cell *)&returning_op;

static op_handler *const host_calling_op = call_host;
const cell *const entry_that_calls_host = (const cell *)&host_calling_op;

/* Laid out like the end of a call op and the op after it. */
static const struct {
    cell padding, result_slot;
    op_handler *handler;
} boundary_ops = {.result_slot = 2 * sizeof(struct frame), .handler = leave_interpreter};
const cell *const boundary_ip = (const cell *)&boundary_ops.handler;

void interpret(struct frame *frame)
{
    tapvm_instance *instance = frame->instance;
    handler_at(frame->ip)(frame->ip, frame, instance->memory_base, instance->store->accumulator,
                          instance, instance->store->budget, 0, 0);
}
