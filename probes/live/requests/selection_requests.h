/* The control requests about selections. docs/control-channel.md is the reference. */
#ifndef PROBES_LIVE_REQUESTS_SELECTION_REQUESTS_H
#define PROBES_LIVE_REQUESTS_SELECTION_REQUESTS_H

#include "probes/live/requests/request.h"

tapvm_error *answer_select(struct call *call);
tapvm_error *answer_capture(struct call *call);
tapvm_error *answer_arm(struct call *call);
tapvm_error *answer_match(struct call *call);
tapvm_error *answer_choose(struct call *call);

#endif
