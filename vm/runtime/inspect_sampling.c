/* Tells a sampler where stacks lie, and afterwards what the addresses in them mean. */
#include "vm/runtime/inspect.h"

#include "probes/base/json.h"
#include "vm/code/arena.h"
#include "vm/code/compiled.h"
#include "vm/code/gate.h"
#include "vm/code/versions.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/host_call.h"

_Static_assert(offsetof(struct host_function, function) == 0, "a frame leads to the host's name");
_Static_assert(offsetof(struct native_link, caller) == 0 &&
                   offsetof(struct native_link, return_address) == sizeof(void *),
               "samplers follow links as they do frame pointers");
_Static_assert(MOST_INLINE_DEPTH < TAPVM_MAX_INLINED_FRAMES,
               "a reply holds all that an address means");

char *inspect_stack_layout(void *engine)
{
    (void)engine;
    uintptr_t code_start, code_end;
    arena_range(&code_start, &code_end);
    struct stack_layout layout = {
        .thread_activation = (intptr_t)&current_activation - (intptr_t)__builtin_thread_pointer(),
        .activation_store = offsetof(struct activation, store),
        .store_top = offsetof(tapvm_store, top),
        .frame_caller = offsetof(struct frame, caller),
        .frame_ip = offsetof(struct frame, ip),
        .frame_function = offsetof(struct frame, function),
        .function_id = offsetof(struct function, id),
        .host_function_name = offsetof(struct host_function, name),
        .gate_function = (intptr_t)&gate_function,
        .gate_entry = offsetof(struct frame, slots) + offsetof(struct gate, entry),
        .gate_exit = offsetof(struct frame, slots) + offsetof(struct gate, exit),
        .code_start = (intptr_t)code_start,
        .code_end = (intptr_t)code_end,
        .store_goroutines = offsetof(tapvm_store, go.layout),
        .store_is_collecting = offsetof(tapvm_store, heap.is_collecting),
    };
#define FORMAT(name) "sI"
#define PAIR(name) , #name, layout.name
    return text_of_json(json_pack("{" STACK_LAYOUT(FORMAT) LATER_STACK_LAYOUT(
        FORMAT) "}" STACK_LAYOUT(PAIR) LATER_STACK_LAYOUT(PAIR)));
}

tapvm_caller inspect_locate_interpreted(void *unit, uint32_t index, uintptr_t ip)
{
    tapvm_module *module = unit;
    /* The address is only a tracer's word, so nothing reads from it. */
    struct frame frame = {.function = &module->functions[index], .ip = (const cell *)ip};
    engine_lock(module->engine);
    const struct code *code = frame_code(&frame);
    uint32_t offset = code ? code_offset_before(code, frame.ip) : 0;
    engine_unlock(module->engine);
    offset = offset ?: module->wasm->functions[index].code_offset;
    return (tapvm_caller){frame.function->observed, offset, TAPVM_INTERPRETED};
}

size_t inspect_locate_compiled(void *engine, uintptr_t address, tapvm_place *places)
{
    size_t count = 0;
    engine_lock(engine);
    const struct compiled *code = compiled_at(engine, address);
    for (const struct native_site *site = code ? compiled_site_at(code, address) : NULL;
         site && count < TAPVM_MAX_INLINED_FRAMES; site = image_parent_site(&code->image, site)) {
        const struct function *function = &code->recipe.function->module->functions[site->function];
        places[count++] = (tapvm_place){function->id, site->offset, TAPVM_COMPILED};
    }
    engine_unlock(engine);
    return count;
}
