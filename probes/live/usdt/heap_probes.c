#include "probes/live/usdt/heap_probes.h"

#include "probes/core/instrumenter_queries.h"
#include "probes/live/usdt/call_details.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

bool heap_probes_have_tracer(unsigned events)
{
    return (events & TAPVM_EVENTS_COLLECTIONS && USDT_SEMAPHORE(gc__done)) ||
           (events & TAPVM_EVENTS_ALLOCATIONS &&
            (USDT_SEMAPHORE(gc__allocation) || USDT_SEMAPHORE(gc__allocation__stack)));
}

void heap_probes_fire_collection(const tapvm_collection *collection)
{
    const struct tapvm_usdt_function *label = label_of(collection->function);
    struct tapvm_usdt_collection detail = {.size = sizeof detail,
                                           .module_id = unit_number(collection->unit),
                                           .function_id = label->id,
                                           .heap_bytes = collection->heap_bytes,
                                           .live_objects = collection->live_objects};
    usdt_fire_gc__done(module_argument(collection->unit), collection->pause_ns,
                       collection->live_bytes, collection->freed_bytes, label->short_name, &detail);
}

void heap_probes_fire_allocation(const tapvm_allocation *allocation)
{
    const char *module = module_argument(allocation->unit);
    const struct tapvm_usdt_function *label = label_of(allocation->function);
    usdt_fire_gc__allocation(module, allocation->type, allocation->bytes,
                             allocation->estimated_bytes, label->short_name, label->id);
    if (!USDT_SEMAPHORE(gc__allocation__stack))
        return;
    struct tapvm_usdt_stack stack;
    uint64_t stack_id = stack_detail(instrumenter_runtime(unit_instrumenter(allocation->unit)),
                                     allocation->stack, &stack);
    usdt_fire_gc__allocation__stack(module, allocation->type, allocation->bytes,
                                    allocation->estimated_bytes, stack_id, &stack);
}
