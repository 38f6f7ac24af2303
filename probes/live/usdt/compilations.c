/* Turns a compilation event into the arguments of its probe. */
#include "probes/live/usdt/compilations.h"

#include "probes/live/usdt/labels.h"

static void fire_done(const tapvm_compilation *event, const struct tapvm_usdt_function *label)
{
    /* The first source line of a module means reading its DWARF. */
    if (!(usdt_attached() & USDT_BIT(compile__done)))
        return;
    tapvm_source source = tapvm_function_source(event->function, TAPVM_WHOLE_FUNCTION);
    struct tapvm_usdt_compilation detail = {
        .size = sizeof detail,
        .code_address = (uintptr_t)event->code_address,
        .configuration = usdt_resident(event->configuration),
        .file = usdt_resident(source.file ? source.file : ""),
        .front_ns = event->front_ns,
        .back_ns = event->back_ns,
        .line = source.line,
        .level = event->level,
        .body_bytes = event->body_bytes,
        .inlined_calls = event->inlined_calls,
        .dispatched_calls = event->dispatched_calls,
        .ir_size_before = event->ir_size_before,
        .ir_size_after = event->ir_size_after,
    };
    usdt_fire_compile__done(label->short_name, label->id, event->job,
                            event->front_ns + event->back_ns, event->code_bytes, &detail);
}

void compilations_fire(void *data, const tapvm_compilation *event)
{
    (void)data;
    const struct tapvm_usdt_function *label = label_of(event->function);
    const char *name = label->short_name;
    switch (event->event) {
    case TAPVM_COMPILE_QUEUED:
        usdt_fire_compile__queued(name, label->id, event->job, event->hotness, event->queue_length,
                                  event->configuration);
        break;
    case TAPVM_COMPILE_UNQUEUED:
        usdt_fire_compile__unqueued(name, label->id, event->job, event->reason, event->cause);
        break;
    case TAPVM_COMPILE_START:
        usdt_fire_compile__start(name, label->id, event->job, event->waited_ns);
        break;
    case TAPVM_COMPILE_DONE:
        fire_done(event, label);
        break;
    case TAPVM_COMPILE_FAILED:
        usdt_fire_compile__failed(name, label->id, event->job, event->reason);
        break;
    case TAPVM_COMPILE_DEOPT:
        usdt_fire_compile__deopt(name, label->id, event->job, event->reason, event->offset);
        break;
    case TAPVM_COMPILE_INVALIDATED:
        usdt_fire_compile__invalidated(name, label->id, event->job, event->reason, event->cause);
        break;
    }
}
