#include "probes/live/usdt/exceptions.h"

#include "probes/base/array.h"
#include "probes/core/instrumenter_queries.h"
#include "probes/live/usdt/call_details.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

bool exceptions_have_tracer(unsigned events)
{
    return (events & TAPVM_EVENTS_THROWS && USDT_SEMAPHORE(exception__throw)) ||
           (events & TAPVM_EVENTS_CATCHES && USDT_SEMAPHORE(exception__catch));
}

void exceptions_fire(const tapvm_exception_event *event)
{
    const struct tapvm_usdt_function *label = label_of(event->function);
    struct tapvm_usdt_exception detail = {.size = sizeof detail,
                                          .module = label->module,
                                          .memory = (uintptr_t)event->memory,
                                          .memory_bytes = event->memory_bytes,
                                          .value_count = event->value_count};
    for (size_t i = 0; i < event->value_count && i < COUNT_OF(detail.values); i++)
        detail.values[i] = value_detail(&event->values[i]);
    const tapvm_instrumenter *instrumenter =
        unit_instrumenter(tapvm_function_unit(event->function));
    places_detail(instrumenter_runtime(instrumenter)->read_stack, event->stack, &detail.stack,
                  detail.places);
    if (event->is_catch)
        usdt_fire_exception__catch(event->tag, label->short_name, label->id, event->offset,
                                   &detail);
    else
        usdt_fire_exception__throw(event->tag, label->short_name, label->id, event->offset, &detail,
                                   event->is_rethrow);
}
