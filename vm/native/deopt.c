/* Rebuilds interpreter frames for a frame that leaves compiled code. */
#include "vm/native/deopt.h"

#include "vm/code/versions.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/site.h"
#include "vm/runtime/stack.h"
#include "vm/state/instance.h"

struct plan {
    /* Innermost first. */
    struct {
        struct function *function;
        const struct code *code;
        const struct position *position;
    } frames[MOST_INLINE_DEPTH + 1];
    size_t count;
};

static bool make_plan(const struct compiled *compiled, const struct native_site *site,
                      struct plan *plan)
{
    do {
        struct function *function = &compiled->recipe.function->module->functions[site->function];
        struct code *code;
        tapvm_error *error =
            site->kind & (AT_LOOP | AT_CALL)
                ? function_current_code(function, &code)
                : function_stepping_code(function, compiled->recipe.needs & TAPVM_NEEDS_COUNTS,
                                         &code);
        tapvm_error_free(error);
        if (error)
            return false;
        plan->frames[plan->count].function = function;
        plan->frames[plan->count].code = code;
        plan->frames[plan->count++].position = code_position_of(code, site->offset, site->kind);
    } while ((site = image_parent_site(&compiled->image, site)));
    return true;
}

/* Returns the innermost. Locals that are dead are left zero. */
static struct frame *build_frames(const struct plan *plan, struct frame *frame,
                                  struct frame *caller, tapvm_instance *instance, bool has_values)
{
    for (size_t i = plan->count; i-- > 0;) {
        struct function *function = plan->frames[i].function;
        *frame = (struct frame){.caller = caller,
                                .ip = plan->frames[i].code->cells + plan->frames[i].position->cell,
                                .function = function,
                                .instance = instance};
        function->native.was_deoptimised = true;
        if (!has_values)
            memset(frame->slots, 0, function_local_count(function) * sizeof(union slot));
        caller = frame;
        frame = (struct frame *)((char *)frame + function->frame_bytes);
    }
    return caller;
}

/* After a call, the interpreter may expect a lone result in a local and in its accumulator. */
static const union slot *lone_result(const struct frame *frame, const struct native_site *site)
{
    if (site->kind != AT_CALL || exception_is_in_flight(frame->instance->store))
        return NULL;
    const struct wasm_module *wasm = frame->function->module->wasm;
    struct wasm_instruction call;
    wasm_decode(wasm, site->offset, &call);
    if (!opcode_is_wait(call.opcode) && wasm_call_signature(wasm, &call)->result_count != 1)
        return NULL;
    return &frame->slots[function_local_count(frame->function) + site->height - 1];
}

static void report(const struct compiled *code, uint32_t offset, const char *reason)
{
    tapvm_compilation event = compilation_event(TAPVM_COMPILE_DEOPT, &code->recipe, code->job);
    event.reason = reason;
    event.offset = offset;
    compilation_fire(&event);
}

struct frame *deopt_begin(tapvm_instance *instance, const struct compiled *code,
                          const struct native_site *site, const char *reason)
{
    tapvm_store *store = instance->store;
    struct frame *top = store_top(store);
    struct gate *gate = frame_gate(top);
    bool is_outermost = gate->exit->caller->caller == gate->entry;
    struct frame *caller = is_outermost ? top->caller->caller : free_guest_stack(store);
    struct frame *outermost = is_outermost ? top->caller : caller + 1;
    struct plan plan = {.count = 0};
    if (!make_plan(code, site, &plan))
        return NULL;
    report(code, plan.frames[plan.count - 1].position->offset, reason);

    if (site->kind & (AT_ENTERED | AT_RETURNED) && code->recipe.needs & TAPVM_NEEDS_COUNTS)
        instance_settle_chain(instance, code->recipe.function, site->offset);
    bool has_values = needs_values_in_frame(code->recipe.needs) || site->kind == AT_BEGUN ||
                      code->recipe.level == LEVEL_BASELINE;
    gate->resumed = build_frames(&plan, outermost, caller, instance, has_values);
    gate->result = lone_result(gate->resumed, site);
    size_t own = plan.count - 1;
    if (needs_frame(code->recipe.needs) && (site->kind & (AT_LOOP | AT_CALL)))
        open_sites_keep(outermost, &store->open_sites,
                        plan.frames[own].code->needs & TAPVM_NEEDS_ENTER,
                        plan.frames[own].position->fires_return);
    return outermost;
}

struct frame *deopt_finish(tapvm_store *store, struct gate *gate)
{
    struct frame *frame = gate->resumed;
    gate->resumed = NULL;
    if (gate->result) {
        store->accumulator = gate->result->bits;
        *(union slot *)((char *)frame + frame->ip[-1]) = *gate->result;
    }
    /* So that it looks for other code at its very next loop. */
    store->budget = 1;
    store_set_top(store, frame);
    return exception_is_in_flight(store) ? exception_unwind(store, frame) : frame;
}
