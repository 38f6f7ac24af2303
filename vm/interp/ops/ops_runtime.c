/* The handlers that hand their work to the runtime: rare instructions, traps and events. */
#include "vm/interp/ops/handler.h"
#include "vm/runtime/bulk.h"

/* `acc` is the kind. */
OUT_OF_LINE OP(op_trap)
{
    frame->ip = ip + 1;
    trap_raise(instance->store, (enum trap_kind)acc);
}

OP(op_unreachable)
{
    TAIL return TRAP(TRAP_UNREACHABLE);
}

OP(op_in_runtime)
{
    frame->ip = ip + 1;
    run_rare_instruction(instance, frame->function->index, OPERAND(1), SLOT(0));
    /* It may have taken long. */
    budget = budget / 2 + 1;
    FORGET_ACCUMULATORS();
    TAIL return NEXT(2);
}

OP(op_count)
{
    raise_counter(instance, OPERAND(0));
    TAIL return NEXT(1);
}

OP(op_fire)
{
    const struct code *code = pointer_at(&OPERAND(1));
    frame->ip = &OPERAND(3);
    site_fire(frame, &code->sites, OPERAND(0), TAPVM_INTERPRETED);
    safepoint_after_event(frame, code);
    if (store_has_requests(instance->store))
        budget = 1;
    FORGET_ACCUMULATORS();
    TAIL return RUN(frame->ip);
}

OP(op_settle)
{
    frame->ip = ip;
    safepoint_leave_stepping(frame);
    FORGET_ACCUMULATORS();
    if (frame->ip == ip)
        TAIL return NEXT(0);
    TAIL return RUN(frame->ip);
}
