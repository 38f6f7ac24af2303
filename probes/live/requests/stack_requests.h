/* The control requests about guest stacks. docs/control-channel.md is the reference. */
#ifndef PROBES_LIVE_REQUESTS_STACK_REQUESTS_H
#define PROBES_LIVE_REQUESTS_STACK_REQUESTS_H

#include "probes/live/requests/request.h"

tapvm_error *answer_stacks(struct call *call);
tapvm_error *answer_stack_layout(struct call *call);
tapvm_error *answer_locate(struct call *call);
tapvm_error *answer_symbols(struct call *call);
tapvm_error *answer_linger(struct call *call);

#endif
