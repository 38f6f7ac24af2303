/* The callbacks through which the instrument framework sees WebAssembly. */
#include "vm/api/language.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "vm/code/compiled.h"
#include "vm/code/derived_counts.h"
#include "vm/code/reclaim.h"
#include "vm/code/versions.h"
#include "vm/flow/graph.h"
#include "vm/runtime/go_calls.h"
#include "vm/runtime/guest_view.h"
#include "vm/runtime/host_call.h"
#include "vm/runtime/inspect.h"
#include "vm/runtime/open_site.h"
#include "vm/symbols/go/go_program.h"
#include "vm/symbols/symbols.h"
#include "vm/tiering/queue.h"
#include "vm/tiering/tiering.h"

static const struct wasm_module *wasm_of(void *unit)
{
    return ((const tapvm_module *)unit)->wasm;
}

static void describe(void *unit, uint32_t function, unsigned wanted, tapvm_function_info *info)
{
    info->has_body = function >= wasm_of(unit)->imported[WASM_FUNCTION];
    if (wanted & TAPVM_WANT_NAME)
        info->name = wasm_function_name(wasm_of(unit), function);
    if (wanted & TAPVM_WANT_LANGUAGE)
        info->language = wasm_function_language(wasm_of(unit), function);
}

static tapvm_error *visit_code(void *unit, uint32_t function, tapvm_code_visitor *visit, void *data)
{
    const struct wasm_module *wasm = wasm_of(unit);
    if (function < wasm->imported[WASM_FUNCTION])
        return NULL;
    struct flow_graph graph;
    bool is_built = flow_graph_build(wasm, function, &graph);
    for (size_t i = 0; is_built && i < graph.step_count; i++) {
        tapvm_instruction instruction = wasm_step_describe(wasm, &graph.steps[i]);
        if (!visit(data, &instruction, graph.steps[i].counter))
            break;
    }
    flow_graph_free(&graph);
    return is_built ? NULL : error_out_of_memory();
}

static void invalidate(void *unit, uint32_t function, const char *cause)
{
    struct function *changed = &((tapvm_module *)unit)->functions[function];
    go_calls_follow_needs(changed, cause);
    function_invalidate(changed, cause);
}

static void publish(void *engine)
{
    engine_publish(engine);
}

static tapvm_source locate(void *unit, uint32_t function, uint32_t offset)
{
    return wasm_source(wasm_of(unit), function, offset);
}

static size_t locate_frames(void *unit, uint32_t function, uint32_t offset,
                            tapvm_source_frame *frames, size_t most)
{
    struct source_frame found[SOURCE_MAX_FRAMES];
    size_t count = wasm_source_frames(wasm_of(unit), function, offset, found, most);
    for (size_t i = 0; i < count; i++)
        frames[i] = (tapvm_source_frame){found[i].function,
                                         {found[i].file, found[i].line, found[i].column}};
    return count;
}

/* Sources are read a module at a time, at its first function with a body. */
static tapvm_error *read_source(void *unit, uint32_t function)
{
    if (function != wasm_of(unit)->imported[WASM_FUNCTION])
        return NULL;
    wasm_read_sources(wasm_of(unit));
    return wasm_check_sources(wasm_of(unit));
}

static const char *source_name(void *unit, uint32_t function)
{
    return wasm_function_source_name(wasm_of(unit), function);
}

static const char *inlined_function(void *unit, uint32_t function, size_t index)
{
    return wasm_inlined_function(wasm_of(unit), function, index);
}

static void format_immediates(void *unit, uint32_t function, uint32_t offset, char *text,
                              size_t size)
{
    const struct wasm_function *body = &wasm_of(unit)->functions[function];
    if (offset < body->code_offset || offset >= body->end_offset)
        return;
    struct wasm_instruction instruction;
    wasm_decode(wasm_of(unit), offset, &instruction);
    wasm_format_immediates(wasm_of(unit), &instruction, text, size);
}

static uint64_t unsigned_input(const tapvm_frame *frame, uint32_t position)
{
    tapvm_value value = {.i32 = 0};
    site_read_operand(frame, frame->instruction->input_count - 1 - position, &value);
    return value.type == TAPVM_I64 ? (uint64_t)value.i64 : (uint32_t)value.i32;
}

static void locate_memories(const tapvm_frame *frame, uint32_t *read, uint32_t *written)
{
    const struct open_site *open = frame->data;
    const struct wasm_module *wasm = open->function->module->wasm;
    if (wasm->memory_count < 2)
        return;
    struct wasm_instruction instruction;
    wasm_decode(wasm, frame->instruction->offset, &instruction);
    if (opcode_effects[instruction.opcode].access_bytes)
        *read = *written = instruction.memory.index;
    else
        *written =
            instruction.opcode == OP_MEMORY_INIT ? instruction.second_index : instruction.index;
    if (instruction.opcode == OP_MEMORY_COPY)
        *read = instruction.second_index;
}

static void locate_access(const tapvm_frame *frame, tapvm_range *read, tapvm_range *written)
{
    const tapvm_instruction *instruction = frame->instruction;
    enum opcode opcode = (enum opcode)(instruction->opcode - opcode_rows);
    const struct opcode_effect *effect = &opcode_effects[opcode];
    if (effect->access_bytes > 0) {
        uint64_t address;
        if (__builtin_add_overflow(unsigned_input(frame, 0), instruction->immediates[1], &address))
            address = UINT64_MAX;
        *(effect->result_count > 0 ? read : written) =
            (tapvm_range){.address = address, .bytes = effect->access_bytes};
        if (opcode >= OP_I32_ATOMIC_RMW_ADD)
            *written = *read;
    }
    if (opcode == OP_MEMORY_COPY || opcode == OP_MEMORY_FILL || opcode == OP_MEMORY_INIT)
        *written =
            (tapvm_range){.address = unsigned_input(frame, 0), .bytes = unsigned_input(frame, 2)};
    if (opcode == OP_MEMORY_COPY)
        *read = (tapvm_range){.address = unsigned_input(frame, 1), .bytes = written->bytes};
    locate_memories(frame, &read->memory, &written->memory);
}

static uint32_t threads_behind(void *engine)
{
    return engine_stores_behind(engine);
}

static bool counting_is_ready(void *engine)
{
    return tiering_counting_is_ready(engine);
}

static const uint32_t *compiled_links(void *unit, uint32_t function)
{
    const struct chains *chains = function_chains(&((tapvm_module *)unit)->functions[function]);
    return chains ? chains->links : NULL;
}

static void settle_counters(void *engine)
{
    counts_settle_engine(engine);
}

static uint32_t call_offset(void *unit, uint32_t function)
{
    return go_call_offset(unit, function);
}

static const char *source_warning(void *unit)
{
    const char *warning = wasm_source_warning(wasm_of(unit));
    return warning ? warning : "";
}

static const char *calls_warning(void *unit)
{
    static const char asyncify[] = "asyncify_start_unwind";
    if (wasm_find_export(wasm_of(unit), asyncify, strlen(asyncify)))
        return "it was built with Asyncify, which leaves and enters functions again to switch "
               "stacks, so one call may be counted and timed as several shorter ones";
    if (go_made_module(wasm_of(unit)) && !go_program_of(wasm_of(unit)))
        return source_warning(unit);
    if (go_calls_are_cut(unit))
        return "tapvm does not know this form of Go's runtime, so a call that waits or grows its "
               "stack is counted and timed as several shorter ones";
    return "";
}

static void visit_compiled(void *data, tapvm_machine_code_visitor *visit, void *visit_data)
{
    tapvm_engine *engine = data;
    const struct compiled *code;
    engine_lock(engine);
    LIST_FOREACH(code, &engine->compiled, link)
        visit(visit_data, code->recipe.function->observed, code->address, code->image.size);
    engine_unlock(engine);
}

static void tick(void *engine)
{
    engine_sweep(engine);
}

static void release_code(void *unit)
{
    tapvm_module *module = unit;
    const char *cause = compiler_unload_cause();
    queue_cancel(module, cause);
    engine_lock(module->engine);
    compiled_unload(module, cause);
    engine_unlock(module->engine);
}

static void unit_image(void *unit, tapvm_unit_image *image)
{
    const struct wasm_module *wasm = wasm_of(unit);
    image->bytes = wasm->bytes.data;
    image->links = wasm->links.paths;
    image->link_count = wasm->links.count;
    image->has_read_links = wasm->links.are_read;
}

static void watch_memory(void *engine, bool is_watched)
{
    (void)engine;
    memories_count_watchers(is_watched ? 1 : -1);
}

static const tapvm_runtime runtime = {
    .size = sizeof(runtime),
    .fires = TAPVM_EVENTS_TRAPS | TAPVM_EVENTS_HOSTCALLS | TAPVM_EVENTS_GROWTH |
             TAPVM_EVENTS_COMPILATIONS | TAPVM_EVENTS_THROWS | TAPVM_EVENTS_CATCHES |
             TAPVM_EVENTS_COLLECTIONS | TAPVM_EVENTS_ALLOCATIONS,
    .read_stack = event_stack,
    .view_call = view_guest,
    .ask_for_stacks = inspect_ask_for_stacks,
    .locate_position = inspect_locate_interpreted,
    .visit_instances = inspect_visit_instances,
    .visit_machine_code = visit_compiled,
    .code_bytes = inspect_code_bytes,
    .release_code = release_code,
    .threads_behind = threads_behind,
    .counting_is_ready = counting_is_ready,
    .tick = tick,
    .calls_warning = calls_warning,
    .source_warning = source_warning,
    .call_offset = call_offset,
    .compiled_links = compiled_links,
    .settle_counters = settle_counters,
    .unit_image = unit_image,
    .watch_memory = watch_memory,
    .lift_value = host_lift_value,
    .visit_stacks = inspect_visit_stacks,
    .locate_compiled = inspect_locate_compiled,
    .stack_layout = inspect_stack_layout,
    .unwind_sample = inspect_unwind_goroutine,
    .take_tasks = inspect_take_goroutines,
    .describe_tasks = inspect_describe_goroutines,
    .free_tasks = inspect_free_goroutines,
};

const tapvm_language wasm_language = {
    .size = sizeof(wasm_language),
    .name = "WebAssembly",
    .opcodes = opcode_rows,
    .opcode_count = OPCODE_COUNT,
    .describe = describe,
    .visit_code = visit_code,
    .invalidate = invalidate,
    .publish = publish,
    .locate = locate,
    .format_immediates = format_immediates,
    .read_local = site_read_local,
    .read_operand = site_read_operand,
    .depth = site_depth,
    .locate_access = locate_access,
    .locate_frames = locate_frames,
    .source_name = source_name,
    .inlined_function = inlined_function,
    .read_source = read_source,
    .reads_unwinding_frames = true,
    .runtime = &runtime,
};
