/* The handlers that throw: see vm/runtime/exception.h. */
#include "vm/interp/ops/handler.h"
#include "vm/runtime/exception.h"

TERMINATOR(throw_new, {
    frame->ip = &OPERAND(2);
    exception_throw(instance, OPERAND(1), SLOT(0));
    CONTINUE_WITH(exception_unwind(instance->store, frame))
})
const struct terminator throw_op = HANDLERS_OF(throw_new);

TERMINATOR(throw_again, {
    frame->ip = &OPERAND(1);
    exception_rethrow(instance->store, SLOT(0)->ref);
    CONTINUE_WITH(exception_unwind(instance->store, frame))
})
const struct terminator rethrow_op = HANDLERS_OF(throw_again);
