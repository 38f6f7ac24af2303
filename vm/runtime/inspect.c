/* Reports stacks, memories and code sizes to the watcher. */
#include "vm/runtime/inspect.h"

#include <stdlib.h>

#include "probes/base/clock.h"
#include "vm/code/threaded_code.h"
#include "vm/code/walk.h"
#include "vm/runtime/host_call.h"
#include "vm/state/instance.h"

/* With the engine's lock held, and the stack at rest. */
static void record(const tapvm_store *store, uint32_t most_frames, struct recorded_stack *stack)
{
    struct walk walk = walk_from(store_top(store));
    for (stack->frame_count = 0; (stack->is_cut = walk_next(&walk));) {
        if (stack->frame_count == most_frames)
            return;
        struct walk_place place = walk_place(&walk);
        stack->frames[stack->frame_count++] =
            (struct code_place){walk.function->id, place.offset, place.tier};
    }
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
            store->recorded.frames = calloc(MOST_STACK_FRAMES, sizeof(struct code_place));
        if (store->recorded.frames)
            store_request(store, REQUEST_STACK);
    }
    engine_unlock(engine);
}

void inspect_record_stack(tapvm_store *store)
{
    engine_lock(store->engine);
    atomic_fetch_and(&store->requests, ~(unsigned)REQUEST_STACK);
    record(store, MOST_STACK_FRAMES, &store->recorded);
    store->recorded.answered_ns = now_ns();
    engine_unlock(store->engine);
}

static struct stack_report report_of(const tapvm_store *store, enum thread_state state,
                                     const struct recorded_stack *stack)
{
    return (struct stack_report){.thread = store->thread,
                                 .state = state,
                                 .since_ns = store->since_ns,
                                 .host_module = "",
                                 .host_call = "",
                                 .frames = stack->frames,
                                 .frame_count = stack->frame_count,
                                 .is_cut = stack->is_cut,
                                 .answered_ns = stack->answered_ns};
}

static void visit_held(tapvm_store *store, uint32_t most_frames, stack_visitor *visit, void *data)
{
    struct code_place frames[MOST_STACK_FRAMES];
    struct recorded_stack stack = {.frames = frames};
    record(store, most_frames, &stack);
    const struct host_function *host = (const struct host_function *)store_top(store)->function;
    struct stack_report report = report_of(store, THREAD_BLOCKED, &stack);
    report.host_module = host->module;
    report.host_call = host->name;
    store_release(store);
    visit(data, &report);
}

void inspect_visit_stacks(void *engine, uint32_t most_frames, stack_visitor *visit, void *data)
{
    engine_lock(engine);
    tapvm_store *store;
    LIST_FOREACH(store, &((tapvm_engine *)engine)->stores, link) {
        if (store_hold(store)) {
            visit_held(store, most_frames, visit, data);
        } else if (store->thread) {
            struct stack_report report =
                store->state == STORE_IDLE
                    ? report_of(store, THREAD_IDLE, &(struct recorded_stack){0})
                    : report_of(store, THREAD_RUNNING, &store->recorded);
            visit(data, &report);
        }
    }
    engine_unlock(engine);
}

void inspect_visit_instances(void *engine, instance_visitor *visit, void *data)
{
    engine_lock(engine);
    tapvm_store *store;
    LIST_FOREACH(store, &((tapvm_engine *)engine)->stores, link) {
        for (const tapvm_instance *at = store->instances; at; at = at->next) {
            struct instance_report report = {.unit = at->module->unit,
                                             .memory_bytes = memory_bytes(&at->own_memory),
                                             .limit_bytes = at->own_memory.limit_bytes};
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
