/* The handlers of atomic instructions. */
#include "vm/interp/ops/handler.h"
#include "vm/runtime/atomics.h"

#define ACCESS_OPERAND ((const struct atomic_access *)&OPERAND(ATOMIC_INPUTS))
#define RESULT_OPERAND (ATOMIC_INPUTS + sizeof(struct atomic_access) / sizeof(cell))
#define RUN_ATOMIC()                                                                               \
    atomic_run(instance, ACCESS_OPERAND, SLOT(0)->bits, SLOT(1)->bits, SLOT(2)->bits)

OP(op_atomic)
{
    frame->ip = ip + 1;
    uint64_t result = RUN_ATOMIC();
    FORGET_ACCUMULATORS();
    SLOT(RESULT_OPERAND)->bits = acc = result;
    TAIL return NEXT(RESULT_OPERAND + 1);
}

/* It ends as a call does, perhaps in another version of the function. */
TERMINATOR(atomic_wait, {
    frame->ip = &OPERAND(RESULT_OPERAND + 1);
    uint64_t result = RUN_ATOMIC();
    safepoint_after_wait(instance->store);
    FORGET_ACCUMULATORS();
    ip = frame->ip;
    slot_at(frame, ip[-1])->bits = acc = result;
    TAIL return RUN(ip);
})
const struct terminator wait_op = HANDLERS_OF(atomic_wait);
