/*
 * Calls into and out of a component instance. Any failure ends the outermost call, and no guest can
 * catch it, so the flags and counts that it leaves half done are never read again.
 * https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#canonical-definitions
 */
#include "vm/component/canonical_calls.h"

#include <tapvm/runtime.h>

#include "probes/base/error.h"
#include "vm/component/guest_access.h"
#include "vm/component/handles.h"
#include "vm/component/value_lifting.h"
#include "vm/component/value_lowering.h"

/* A call of a function that has been lifted or is the host's. */
struct call {
    struct component_call shown; /* first, so that a host function's pointer leads here */
    struct call_side caller;     /* whose `inner` is NO_INSTANCE for the host */
    const struct component_function *function;
    struct scratch *scratch;
    bool has_returned;

    /* Where the result goes: the first for the host, and the others for a guest. */
    struct wit_value *kept_result;
    tapvm_value *flat_result;
    uint32_t result_address;
};

tapvm_error *call_return(struct component_call *call, struct wit_value result)
{
    struct call *whole = (struct call *)call;
    const struct component_type *type = whole->function->type->element;
    whole->has_returned = true;
    if (!type)
        return NULL;
    if (whole->caller.inner != NO_INSTANCE)
        return lower_result(&whole->caller, type, &result, whole->result_address,
                            whole->flat_result);
    if (whole->kept_result)
        *whole->kept_result = result;
    else
        discard_value(whole->caller.instance, type, &result);
    return NULL;
}

void *call_allocate(struct component_call *call, size_t count, size_t size)
{
    size_t bytes;
    void *memory = __builtin_mul_overflow(count, size, &bytes)
                       ? NULL
                       : scratch_take(((struct call *)call)->scratch, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

static size_t memory_bytes(const struct call_side *side)
{
    size_t size;
    side_memory(side, &size);
    return size;
}

/*
 * A call enters the callee, and those of its ancestors that the caller is not within. False if one
 * of them is entered already. A parent's index is below its children's.
 */
static bool mark_entered(const struct call_side *caller, uint32_t callee, bool is_entered)
{
    const uint32_t *parents = caller->instance->component->wasm->parents.items;
    for (uint32_t outer = caller->inner; callee != outer;) {
        if (outer != NO_INSTANCE && outer > callee) {
            outer = parents[outer];
        } else if (caller->instance->inner[callee].is_entered == is_entered) {
            return false;
        } else {
            caller->instance->inner[callee].is_entered = is_entered;
            callee = parents[callee];
        }
    }
    return true;
}

static tapvm_error *reentered(void)
{
    return guest_trap("cannot enter a component instance that has a call in progress");
}

static tapvm_error *take_result(struct call *call, const struct call_side *callee,
                                const tapvm_value *flat)
{
    const struct component_type *type = call->function->type->element;
    if (!type)
        return NULL;
    call->scratch->budget_bytes += SCRATCH_MEMORY_FACTOR * memory_bytes(callee);
    struct lifter lifter = {.side = *callee,
                            .purpose =
                                call->caller.inner == NO_INSTANCE ? LIFT_TO_KEEP : LIFT_FOR_GUEST,
                            .scratch = call->scratch};
    struct wit_value result;
    return lift_values(&lifter, type, flat, MAX_FLAT_RESULTS, &result)
               ?: call_return(&call->shown, result);
}

static tapvm_error *call_guest(struct call *call, const struct wit_value *arguments)
{
    const struct component_function *function = call->function;
    const struct component_type *type = function->type;
    struct call_side callee = {.instance = call->caller.instance,
                               .inner = function->instance,
                               .options = &function->options};
    if (!mark_entered(&call->caller, callee.inner, true)) {
        discard_value(callee.instance, type, &WIT_LIST(arguments, type->member_count));
        return reentered();
    }
    const tapvm_signature *signature =
        tapvm_callable_signature(callee.instance->made[function->core].item.function);
    tapvm_value flat[MAX_FLAT_PARAMETERS], result;
    for (uint32_t i = 0; i < signature->parameter_count; i++)
        flat[i] = (tapvm_value){.type = signature->parameters[i], .i64 = 0};
    uint32_t borrows = 0;
    tapvm_error *error = lower_arguments(&callee, type, arguments, &borrows, flat)
                             ?: guest_call(&callee, function->core, flat, &result);
    if (!error && borrows)
        error = guest_trap("a function returned without dropping %u borrowed handle%s", borrows,
                           borrows == 1 ? "" : "s");
    if (!error)
        error = take_result(call, &callee, &result);
    if (!error && function->options.post_return != NO_STEP)
        error = guest_call_confined(&callee, function->options.post_return, &result, NULL);
    mark_entered(&call->caller, callee.inner, false);
    return error;
}

static tapvm_error *call_function(struct call *call, const struct wit_value *arguments)
{
    const struct component_function *function = call->function;
    if (function->instance != NO_INSTANCE)
        return call_guest(call, arguments);
    const struct component_instance *instance = call->caller.instance;
    const tapvm_component *component = instance->component;
    call->shown = (struct component_call){.context = instance->context, .store = instance->store};
    tapvm_error *error = component->methods[function - component->wasm->functions.items]->function(
        &call->shown, arguments);
    if (!error && function->type->element && !call->has_returned)
        return usage_error("the host's '%s' gave no result", function->name);
    return error;
}

static tapvm_error *call_lowered(const struct call_side *caller, const struct component_step *step,
                                 const tapvm_value *arguments, tapvm_value *results)
{
    const struct component_function *function =
        &caller->instance->component->wasm->functions.items[step->index];
    const struct component_type *type = function->type;
    struct scratch scratch;
    scratch_open(&scratch, memory_bytes(caller));
    struct call call = {
        .caller = *caller, .function = function, .scratch = &scratch, .flat_result = results};
    if (type->element && type->element->flat_count > MAX_FLAT_RESULTS)
        call.result_address = (uint32_t)arguments[step->signature.parameter_count - 1].i32;
    bool is_hosts = function->instance == NO_INSTANCE;
    struct lifter lifter = {.side = *caller,
                            .purpose = is_hosts ? LIFT_FOR_HOST_CALL : LIFT_FOR_GUEST,
                            .scratch = &scratch};
    struct wit_value lifted;
    tapvm_error *error = lift_values(&lifter, type, arguments, MAX_FLAT_PARAMETERS, &lifted)
                             ?: call_function(&call, lifted.items);
    lifter_end_loans(&lifter);
    scratch_close(&scratch);
    /* With a backtrace it is the trap of some code, and not of this call. */
    if (is_hosts && error_is_crash(error) && !tapvm_error_frame(error, 0))
        return error_prefix(error, "%s", function->name);
    return error;
}

static tapvm_error *drop_resource(const struct call_side *caller, uint32_t index, uint32_t number)
{
    struct handle handle;
    tapvm_error *error = handle_remove(caller, index, number, false, &handle);
    if (error || handle.borrows)
        return error;
    const struct component_resource *resource =
        &caller->instance->component->wasm->resources.items[index];
    if (resource->instance == NO_INSTANCE) {
        drop_host_object(caller->instance, index, handle.representation);
        return NULL;
    }
    if (!mark_entered(caller, resource->instance, true))
        return reentered();
    tapvm_value argument = {.type = TAPVM_I32, .i32 = (int32_t)handle.representation};
    if (resource->destructor != NO_STEP)
        error = guest_call(caller, resource->destructor, &argument, NULL);
    mark_entered(caller, resource->instance, false);
    return error;
}

tapvm_error *canonical_function(void *data, tapvm_instance *caller, const tapvm_value *arguments,
                                tapvm_value *results)
{
    (void)caller;
    const struct made_item *made = data;
    const struct component_step *step = made->step;
    struct call_side side = {
        .instance = made->owner, .inner = step->instance, .options = &step->options};
    if (step->kind != STEP_RESOURCE_REP && side.instance->inner[side.inner].is_confined)
        return guest_trap("cannot leave a component instance from realloc or post-return");
    if (step->kind == STEP_LOWER)
        return call_lowered(&side, step, arguments, results);
    uint32_t operand = (uint32_t)arguments[0].i32;
    if (step->kind == STEP_RESOURCE_DROP)
        return drop_resource(&side, step->index, operand);
    if (step->kind == STEP_RESOURCE_NEW)
        return handle_add(&side, step->index, operand, NULL, (uint32_t *)&results[0].i32);
    struct handle *handle;
    tapvm_error *error = handle_find(&side, step->index, operand, &handle);
    if (!error)
        results[0].i32 = (int32_t)handle->representation;
    return error;
}

void component_report_end(const tapvm_component *component, tapvm_error *error)
{
    if (error_is_crash(error))
        tapvm_fire_trap(tapvm_engine_instrumenter(component->engine), error, NULL, 0);
    if (component->main_module)
        tapvm_fire_guest_end(&(tapvm_guest_end){.size = sizeof(tapvm_guest_end),
                                                .unit = tapvm_module_unit(component->main_module),
                                                .error = error});
}

tapvm_error *component_invoke(struct component_instance *instance,
                              const struct component_function *function,
                              const struct wit_value *arguments, struct wit_value *result)
{
    const struct component_type *type = function->type;
    if (instance->has_failed) {
        discard_value(instance, type, &WIT_LIST(arguments, type->member_count));
        return guest_trap("cannot enter a component instance after it has failed");
    }
    /* The arguments may be the last result, so that goes only when they have been lowered. */
    struct scratch *previous = &instance->results[instance->call_count++ % 2];
    struct scratch *scratch = &instance->results[instance->call_count % 2];
    scratch_open(scratch, 0);
    struct call call = {.caller = {.instance = instance, .inner = NO_INSTANCE},
                        .function = function,
                        .scratch = scratch,
                        .kept_result = result};
    tapvm_error *error = call_function(&call, arguments);
    scratch_close(previous);
    if (!error)
        return NULL;
    instance->has_failed = true;
    if (call.has_returned && result && type->element)
        discard_value(instance, type->element, result);
    if (error_is_crash(error) && !tapvm_error_frame(error, 0))
        component_report_end(instance->component, error);
    return error;
}
