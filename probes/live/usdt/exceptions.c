#include "probes/live/usdt/exceptions.h"

#include "probes/base/array.h"
#include "probes/live/usdt/call_details.h"
#include "probes/live/usdt/labels.h"
#include "probes/live/usdt/usdt_sites.h"

bool exceptions_have_tracer(bool is_catch)
{
    return is_catch ? tapvm_exception__catch_semaphore : tapvm_exception__throw_semaphore;
}

void exceptions_fire(const struct exception_event *event)
{
    const struct tapvm_usdt_function *label = label_of(event->function);
    struct tapvm_usdt_exception detail = {.size = sizeof detail,
                                          .module = label->module,
                                          .memory = (uintptr_t)event->guest.memory,
                                          .memory_bytes = event->guest.memory_bytes,
                                          .value_count = event->value_count};
    for (size_t i = 0; i < event->value_count && i < COUNT_OF(event->values); i++)
        detail.values[i] = value_detail(&event->values[i]);
    places_detail(event->stack, event->guest.store, &detail.stack, detail.places);
    if (event->is_catch)
        usdt_fire_exception__catch(event->tag, label->short_name, label->id, event->offset,
                                   &detail);
    else
        usdt_fire_exception__throw(event->tag, label->short_name, label->id, event->offset, &detail,
                                   event->is_rethrow);
}
