#include "vm/runtime/guest_view.h"

#include "vm/runtime/call_stack.h"
#include "vm/runtime/go_calls.h"
#include "vm/runtime/open_site.h"
#include "vm/state/instance.h"
#include "vm/symbols/go/go_runtime.h"

/* On entry SP points to the return address, which the return pops. The arguments lie above it. */
static void view_go_frame(const tapvm_instance *instance, const struct function *function,
                          bool has_returned, tapvm_guest_view *view)
{
    const struct wasm_module *wasm = instance->module->wasm;
    if (wasm->global_count > GO_SP_GLOBAL && wasm->globals[GO_SP_GLOBAL].type == TAPVM_I32)
        view->frame_address = (uint64_t)instance_global(instance, GO_SP_GLOBAL)->i32 +
                              (has_returned ? 0 : GO_WORD_BYTES);
    view->has_frame = true;
    /* Without Go's tables the frame stays empty, since no entry is known to begin a call. */
    const struct go_function *go =
        instance->go_calls ? go_function(go_program_of(wasm), function->index) : NULL;
    if (!go)
        return;
    uint64_t g = instance_global(instance, GO_G_GLOBAL)->bits;
    const struct go_guest *guest = &instance->store->go;
    view->task_id_address = g && guest->instance == instance ? g + guest->layout.g_id : 0;
    view->frame_bytes = go->argument_bytes;
    view->results_offset = go->results_offset;
    view->used_bytes = go->used_bytes;
    view->described_words = COUNT_OF(go->used_bytes);
    if (!has_returned)
        return;
    struct go_store result = go_calls_result(instance, function);
    view->result_bytes = result.bytes;
    view->is_result_float = result.is_float;
}

void view_guest(const tapvm_frame *event, bool has_returned, tapvm_guest_view *view)
{
    const struct open_site *open = event->data;
    const tapvm_instance *instance = open->instance;
    const struct function *function = open->function;
    uint32_t index = instance->module->wasm->functions[function->index].memory;
    const struct memory *memory = index == WASM_SEVERAL_MEMORIES ? NULL : instance->memories[index];
    *view = (tapvm_guest_view){.size = view->size,
                               .stack = instance->store,
                               .memory = memory ? memory->base : NULL,
                               .memory_bytes = memory ? memory_bytes(memory) : 0,
                               .parameter_count = function->signature->parameter_count,
                               .result_count = function->signature->result_count};
    /* A few of Go's own functions take wasm parameters, in place of where to resume. */
    if (view->parameter_count == 1 && view->result_count == 1 &&
        go_made_module(instance->module->wasm))
        view_go_frame(instance, function, has_returned, view);
}

static size_t copy_stack(tapvm_store *store, bool follows_yield, tapvm_caller *frames, size_t most,
                         bool *is_cut)
{
    size_t count = 0;
    engine_lock(store->engine);
    struct call_stack calls = call_stack_open(store, most, follows_yield);
    for (struct call_frame frame; (*is_cut = call_stack_next(&calls, &frame)) && count < most;)
        frames[count++] =
            (tapvm_caller){frame.function->observed, frame.place.offset, frame.place.tier};
    *is_cut |= calls.is_truncated;
    call_stack_close(&calls);
    engine_unlock(store->engine);
    return count;
}

size_t event_stack(void *store, tapvm_caller *frames, size_t most, bool *is_cut)
{
    return copy_stack(store, false, frames, most, is_cut);
}

size_t ended_stack(void *store, tapvm_caller *frames, size_t most, bool *is_cut)
{
    return copy_stack(store, true, frames, most, is_cut);
}
