/* tapvm_call: checks the arguments, enters the store, and runs the guest. */
#include "probes/base/text.h"
#include "vm/arch/cpu.h"
#include "vm/code/derived_counts.h"
#include "vm/heap/references.h"
#include "vm/interp/ops/interpreter.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/exception_error.h"
#include "vm/runtime/stack.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"
#include "vm/state/os_thread.h"
#include "vm/state/signature.h"
#include "vm/upcalls.h"

const tapvm_signature *tapvm_callable_signature(const tapvm_callable *callable)
{
    return callable->signature;
}

static tapvm_error *check_call(const tapvm_callable *callable, const tapvm_value *arguments,
                               size_t argument_count, size_t result_count)
{
    if (!callable)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "the function to call is NULL");
    const tapvm_signature *signature = callable->signature;
    char text[SIGNATURE_TEXT_SIZE];
    if (argument_count != signature->parameter_count || result_count != signature->result_count)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "called with %zu arguments and room for %zu results, but the "
                               "function is (%s)",
                               argument_count, result_count, signature_text(signature, text));
    for (size_t i = 0; i < argument_count; i++) {
        if (arguments[i].type != signature->parameters[i])
            return tapvm_error_new(TAPVM_ERROR_USAGE, "argument %zu must be %s", i,
                                   type_name(signature->parameters[i]));
        const char *problem = type_is_reference(arguments[i].type)
                                  ? value_problem(callable->instance->store, &arguments[i],
                                                  defined_type_of(signature)->parts[i])
                                  : NULL;
        if (problem)
            return tapvm_error_new(TAPVM_ERROR_USAGE, "argument %zu is %s", i, problem);
    }
    return NULL;
}

/* Counts are kept for each thread, so a store that changes threads hands over what it has. */
static void bind_to_thread(tapvm_store *store)
{
    uint32_t thread = os_thread_id();
    if (store->thread == thread)
        return;
    store->thread = thread;
    store->runner = pthread_self();
    counts_settle_store(store);
    for (tapvm_instance *instance = store->instances; instance; instance = instance->next)
        if (instance->tally)
            tapvm_counters_move(instance->tally, thread);
}

/* Returns with the results in the callee's frame, unless it unwinds. */
static void run(tapvm_store *store, const tapvm_callable *callable, const tapvm_value *arguments,
                bool is_nested)
{
    if (is_nested && (uintptr_t)__builtin_frame_address(0) < os_thread_stack_limit())
        trap_raise(store, TRAP_STACK_EXHAUSTED);
    safepoint_between_calls(store);
    struct frame *frame = push_first_frame(store, callable);
    const tapvm_signature *signature = callable->signature;
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        slot_from_value(&frame->slots[i], &arguments[i], signature->parameters[i]);
    frame->ip = function_entry(callable->function);
    interpret(frame);
    if (exception_is_in_flight(store))
        exception_escape(store);
}

/* A function of its own, so that no variable changes between the jump and its landing. */
__attribute__((noinline)) static void run_guarded(struct activation *activation,
                                                  const tapvm_callable *callable,
                                                  const tapvm_value *arguments, bool is_nested)
{
    if (!_setjmp(activation->landing))
        run(activation->store, callable, arguments, is_nested);
}

/* The collector must see `outer_exception`, which the sanitizer would move off the stack. */
__attribute__((no_sanitize("address"))) static tapvm_error *
activate(const tapvm_callable *callable, const tapvm_value *arguments, tapvm_value *results)
{
    tapvm_store *store = callable->instance->store;
    struct activation *outer_in_store = store->activation;
    struct activation *outer_on_thread = current_activation;
    char *stack_end = store->stack_end;
    struct activation activation;
    activation.hosts_float_mode = float_mode_swap(STANDARD_FLOAT_MODE);
    activation.store = store;
    activation.boundary = push_boundary(store, callable->instance);
    activation.error = NULL;
    activation.uncaught = NULL;
    activation.outer_exception = store->heap.exception;
    store->heap.exception = NULL;
    store->activation = current_activation = &activation;

    run_guarded(&activation, callable, arguments, outer_on_thread);

    float_mode_swap(activation.hosts_float_mode);
    if (store->heap.exception != activation.outer_exception) {
        store->heap.exception = activation.outer_exception;
        store_arm(store);
    }
    store->stack_end = stack_end;
    current_activation = outer_on_thread;
    store->activation = outer_in_store;
    store_set_top(store, activation.boundary->caller);
    const tapvm_signature *signature = callable->signature;
    for (uint32_t i = 0; !activation.error && i < signature->result_count; i++)
        results[i] = slot_to_value(&activation.boundary[1].slots[i], signature->results[i]);
    return activation.error;
}

static tapvm_error *call_outermost(const tapvm_callable *callable, const tapvm_value *arguments,
                                   tapvm_value *results)
{
    tapvm_store *store = callable->instance->store;
    tapvm_catch_up();
    store_note_change(store);
    bind_to_thread(store);
    store->native_base = (uintptr_t)__builtin_frame_address(0);
    store_start(store);
    tapvm_unit *outer_unit = tapvm_switch_unit(callable->instance->module->unit);
    tapvm_error *error = activate(callable, arguments, results);
    tapvm_switch_unit(outer_unit);
    stack_trim(store);
    store_note_change(store);
    atomic_store_explicit(&store->state, STORE_IDLE, memory_order_release);
    if (store->is_interrupting)
        atomic_fetch_and(&store->requests, ~(unsigned)REQUEST_INTERRUPT);
    store->is_interrupting = false;
    return error;
}

tapvm_error *tapvm_call(tapvm_callable *callable, const tapvm_value *arguments,
                        size_t argument_count, tapvm_value *results, size_t result_count)
{
    tapvm_error *error = check_call(callable, arguments, argument_count, result_count);
    if (error)
        return error;
    tapvm_store *store = callable->instance->store;
    int state = store->state;
    if (state == STORE_IDLE)
        return call_outermost(callable, arguments, results);
    if (!pthread_equal(store->runner, pthread_self()))
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "another thread is running in this store; give each its own");
    if (state == STORE_RUNNING)
        return activate(callable, arguments, results);
    uint64_t host_call_began_ns = store->since_ns;
    store_unpark(store);
    error = activate(callable, arguments, results);
    store->since_ns = host_call_began_ns;
    store_park(store);
    return error;
}
