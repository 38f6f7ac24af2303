/* Reports stacks, memories and code sizes to the watcher. */
#include "vm/runtime/inspect.h"

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/clock.h"
#include "vm/code/threaded_code.h"
#include "vm/runtime/call_stack.h"
#include "vm/runtime/go_census.h"
#include "vm/runtime/go_guest.h"
#include "vm/runtime/host_call.h"
#include "vm/state/instance.h"

/* With the engine's lock held, and the stack at rest. */
static void record(tapvm_store *store, uint32_t most_frames, struct recorded_stack *stack)
{
    struct call_stack calls = call_stack_open(store, most_frames, false);
    struct call_frame frame;
    stack->frame_count = 0;
    while ((stack->is_cut = call_stack_next(&calls, &frame)) && stack->frame_count < most_frames)
        stack->frames[stack->frame_count++] = call_frame_place(frame);
    stack->is_cut |= calls.is_truncated;
    stack->goroutine = calls.goroutine;
    call_stack_close(&calls);
}

void inspect_ask_for_stacks(void *engine)
{
    engine_lock(engine);
    tapvm_store *store;
    LIST_FOREACH(store, &((tapvm_engine *)engine)->stores, link) {
        /* A blocked one is asked too, since it may be running by the time that someone looks. */
        if (store->state == STORE_IDLE)
            continue;
        if (!store->recorded.frames)
            store->recorded.frames = calloc(TAPVM_MAX_STACK_FRAMES, sizeof(tapvm_place));
        if (store->recorded.frames)
            store_request(store, REQUEST_STACK);
    }
    engine_unlock(engine);
}

void inspect_record_stack(tapvm_store *store)
{
    engine_lock(store->engine);
    atomic_fetch_and(&store->requests, ~(unsigned)REQUEST_STACK);
    record(store, TAPVM_MAX_STACK_FRAMES, &store->recorded);
    store->recorded.answered_ns = now_ns();
    engine_unlock(store->engine);
}

static tapvm_stack_report report_of(tapvm_store *store, tapvm_thread_state state,
                                    const struct recorded_stack *stack)
{
    return (tapvm_stack_report){.size = sizeof(tapvm_stack_report),
                                .thread = store->thread,
                                .state = state,
                                .since_ns = store->since_ns,
                                .host_module = "",
                                .host_call = "",
                                .frames = stack->frames,
                                .frame_count = stack->frame_count,
                                .is_cut = stack->is_cut,
                                .answered_ns = stack->answered_ns,
                                .has_tasks = go_guest_runtime(store) != NULL,
                                .task = stack->goroutine};
}

static void visit_held(tapvm_store *store, uint32_t most_frames, tapvm_stack_visitor *visit,
                       void *data)
{
    tapvm_place frames[TAPVM_MAX_STACK_FRAMES];
    struct recorded_stack stack = {.frames = frames};
    record(store, most_frames, &stack);
    tapvm_stack_report report = report_of(store, TAPVM_THREAD_BLOCKED, &stack);
    if (store->wait) {
        bool is_narrow = store->wait->bytes == sizeof(uint32_t);
        report.wait = *store->wait;
        report.host_call =
            opcode_rows[is_narrow ? OP_MEMORY_ATOMIC_WAIT32 : OP_MEMORY_ATOMIC_WAIT64].name;
    } else {
        const struct host_function *host = (const struct host_function *)store_top(store)->function;
        report.host_module = host->module;
        report.host_call = host->name;
        report.native_stack = (uintptr_t)store->activation;
    }
    store_release(store);
    visit(data, &report);
}

void inspect_visit_stacks(void *engine, uint32_t most_frames, tapvm_stack_visitor *visit,
                          void *data)
{
    engine_lock(engine);
    tapvm_store *store;
    LIST_FOREACH(store, &((tapvm_engine *)engine)->stores, link) {
        if (store_hold(store)) {
            visit_held(store, most_frames, visit, data);
        } else if (store->thread) {
            tapvm_stack_report report =
                store->state == STORE_IDLE
                    ? report_of(store, TAPVM_THREAD_IDLE, &(struct recorded_stack){0})
                    : report_of(store, TAPVM_THREAD_RUNNING, &store->recorded);
            visit(data, &report);
        }
    }
    engine_unlock(engine);
}

void inspect_record_goroutines(tapvm_store *store)
{
    engine_lock(store->engine);
    /* They may have been taken meanwhile, during a host call. */
    if (atomic_fetch_and(&store->requests, ~(unsigned)REQUEST_GOROUTINES) & REQUEST_GOROUTINES &&
        go_guest_runtime(store)) {
        go_census_free(store->recorded_goroutines);
        store->recorded_goroutines = go_census_take(store);
    }
    engine_unlock(store->engine);
}

/* One that is in a call comes before one that is idle, and then the one that changed last. */
static tapvm_store *latest_go_store(tapvm_engine *engine, uint32_t thread)
{
    tapvm_store *store, *latest = NULL;
    LIST_FOREACH(store, &engine->stores, link) {
        if (store->thread != thread || !store->go.instance)
            continue;
        bool is_idle = store->state == STORE_IDLE;
        if (!latest ||
            (is_idle == (latest->state == STORE_IDLE) ? store->since_ns > latest->since_ns
                                                      : !is_idle))
            latest = store;
    }
    return latest;
}

static struct goroutines *take_goroutines(tapvm_store *store, uint64_t since_ns)
{
    struct goroutines *taken = store->recorded_goroutines;
    store->recorded_goroutines = NULL;
    if (taken && taken->taken_ns >= since_ns)
        return taken;
    go_census_free(taken);
    if (store_hold(store)) {
        taken = go_census_take(store);
        store_release(store);
    } else if (store_hold_idle(store)) {
        taken = go_census_take(store);
        store_release_idle(store);
    } else {
        store_request(store, REQUEST_GOROUTINES);
        return NULL;
    }
    atomic_fetch_and(&store->requests, ~(unsigned)REQUEST_GOROUTINES);
    return taken;
}

void *inspect_take_goroutines(void *engine, uint32_t thread, uint64_t since_ns, size_t *group_count)
{
    engine_lock(engine);
    tapvm_store *store = latest_go_store(engine, thread);
    struct goroutines *taken =
        store && go_guest_runtime(store) ? take_goroutines(store, since_ns) : NULL;
    engine_unlock(engine);
    *group_count = taken ? taken->groups.count : 0;
    return taken;
}

static void locate_memories(const tapvm_instance *instance, tapvm_memory_report *memories,
                            tapvm_instance_report *report)
{
    const struct wasm_module *wasm = instance->module->wasm;
    for (uint32_t i = 0; i < wasm->memory_count; i++) {
        const struct memory *memory = instance->memories[i];
        memories[i] =
            (tapvm_memory_report){.base = memory->base,
                                  .bytes = memory_bytes(memory),
                                  .largest_bytes = memory_largest_bytes(memory->declared)};
    }
    report->first_id = wasm->function_count ? instance->module->functions[0].id : 0;
    report->memories = memories;
    report->memory_count = wasm->memory_count;
    while (instance->memories[report->main_memory] != instance_main_memory(instance))
        report->main_memory++;
}

void inspect_visit_instances(void *engine, tapvm_instance_visitor *visit, void *data)
{
    engine_lock(engine);
    tapvm_store *store;
    LIST_FOREACH(store, &((tapvm_engine *)engine)->stores, link) {
        for (const tapvm_instance *at = store->instances; at; at = at->next) {
            tapvm_instance_report report = {.size = sizeof report, .unit = at->module->unit};
            for (uint32_t i = 0; i < at->module->wasm->memory_count; i++) {
                if (!instance_reports_memory(at, i))
                    continue;
                report.memory_bytes += memory_bytes(at->memories[i]);
                report.limit_bytes += at->memories[i]->limit_bytes;
            }
            report.limit_bytes = MIN(report.limit_bytes, store_memory_limit(store));
            if (at == store->heap.owner) {
                report.heap_bytes = store->heap.figures.size_bytes;
                report.live_bytes = store->heap.figures.live_bytes;
                report.heap_limit_bytes = store->heap.figures.limit_bytes;
            }
            tapvm_memory_report memories[WASM_MAX_MEMORIES];
            if (at->has_filled_memory)
                locate_memories(at, memories, &report);
            visit(data, &report);
        }
    }
    engine_unlock(engine);
}

uint64_t inspect_code_bytes(void *unit)
{
    const tapvm_module *module = unit;

    engine_lock(module->engine);
    uint64_t bytes = module->native_bytes;
    for (uint32_t i = 0; i < module->wasm->function_count; i++)
        for (struct code *code = module->functions[i].versions; code; code = code->next_of_function)
            bytes += code_size_bytes(code);
    engine_unlock(module->engine);
    return bytes;
}
