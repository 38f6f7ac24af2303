/*
 * An object of B bytes is sampled with the chance B / SAMPLE_BYTES, whatever came before it, and
 * then stands for SAMPLE_BYTES. So sums are unbiased, and no loop can fall in step with the
 * samples.
 */
#include "vm/heap/heap_events.h"

#include <math.h>
#include <sys/param.h>
#include <tapvm/runtime.h>

#include "probes/base/hash.h"
#include "vm/code/walk.h"
#include "vm/module/instruction.h"
#include "vm/symbols/symbols.h"

#define SAMPLE_BYTES (UINT64_C(512) << 10)

const tapvm_instance *heap_find_owner(const tapvm_store *store)
{
    for (const struct frame *frame = store_top(store); frame; frame = frame->caller)
        if (frame_is_guest(frame))
            return frame->instance;
    return store->instances;
}

/* NULL outside guest code. */
static const struct function *innermost_function(tapvm_store *store, uint32_t *offset)
{
    engine_lock(store->engine);
    struct walk walk = walk_from(store_top(store));
    const struct function *function = walk_next(&walk) ? walk.function : NULL;
    *offset = function ? walk_place(&walk).offset : 0;
    engine_unlock(store->engine);
    return function;
}

void report_collection(tapvm_store *store, uint64_t pause_ns, uint64_t freed_bytes)
{
    const tapvm_instance *owner = store->heap.owner;
    if (!owner || !tapvm_is_heard(store->engine->instrumenter, TAPVM_EVENTS_COLLECTIONS))
        return;
    const struct heap_figures *figures = &store->heap.figures;
    uint32_t offset;
    const struct function *function = innermost_function(store, &offset);
    tapvm_fire_collection(&(tapvm_collection){.size = sizeof(tapvm_collection),
                                              .unit = owner->module->unit,
                                              .function = function ? function->observed : NULL,
                                              .pause_ns = pause_ns,
                                              .freed_bytes = freed_bytes,
                                              .live_bytes = figures->live_bytes,
                                              .live_objects = figures->live_objects,
                                              .heap_bytes = figures->size_bytes});
}

/* Compiled code passes only a size, so the instruction has to say what is being made. */
static const char *type_made_at(const struct wasm_module *wasm, uint32_t offset)
{
    struct wasm_instruction instruction;
    wasm_decode(wasm, offset, &instruction);
    switch (instruction.opcode) {
    case OP_STRUCT_NEW ... OP_STRUCT_NEW_DEFAULT:
    case OP_ARRAY_NEW ... OP_ARRAY_NEW_ELEM:
        return wasm_object_type_name(wasm, instruction.index) ?: "(unknown)";
    case OP_ANY_CONVERT_EXTERN ... OP_EXTERN_CONVERT_ANY:
        return "(box)";
    case OP_THROW:
        return "(exception)";
    default:
        return "(host)";
    }
}

static void report_sample(tapvm_store *store, uint64_t bytes)
{
    uint32_t offset;
    const struct function *function = innermost_function(store, &offset);
    const tapvm_instance *newest = store->instances;
    if (!function && !newest)
        return;
    tapvm_fire_allocation(&(tapvm_allocation){
        .size = sizeof(tapvm_allocation),
        .unit = function ? function->module->unit : newest->module->unit,
        .function = function ? function->observed : NULL,
        .type = function ? type_made_at(function->module->wasm, offset) : "(host)",
        .bytes = bytes,
        .estimated_bytes = MAX(bytes, SAMPLE_BYTES),
        .stack = store});
}

/* How many objects of that size come before the next sample, and that one. */
static uint32_t draw_distance(struct heap_space *space, uint64_t bytes)
{
    if (bytes >= SAMPLE_BYTES)
        return 1;
    /* Brief stores must not all draw the same. */
    space->random = hash_bytes_wide((uint64_t[]){space->random ?: now_ns()}, sizeof(uint64_t));
    double uniform = (double)((space->random >> 11) + 1) * 0x1p-53;
    return 1 + (uint32_t)(log(uniform) / log1p(-(double)bytes / SAMPLE_BYTES));
}

void sample_run(tapvm_store *store, unsigned size_class)
{
    struct heap_space *space = store->heap.space;
    struct heap_run *run = &store->heap.runs[size_class];
    uint32_t bytes = heap_cell_bytes(size_class);
    uint32_t distance = space->sample_distances[size_class] ?: draw_distance(space, bytes);
    bool is_sample = distance == 1;
    if (is_sample)
        distance += draw_distance(space, bytes);
    uint32_t cells = MIN((uint32_t)(run->end - run->next) / bytes, distance - 1);
    run->end = run->next + (size_t)cells * bytes;
    space->sample_distances[size_class] = distance - cells;
    if (is_sample)
        report_sample(store, bytes);
}

void sample_large_object(tapvm_store *store, uint64_t bytes)
{
    if (draw_distance(store->heap.space, bytes) == 1)
        report_sample(store, bytes);
}
