/* The stack of a guest that has ended, as the text that guest__backtrace passes. */
#ifndef PROBES_LIVE_USDT_BACKTRACE_TEXT_H
#define PROBES_LIVE_USDT_BACKTRACE_TEXT_H

#include "probes/live/usdt/guest_ends.h"

#include <tapvm/usdt.h>

/* docs/probes.md has the format. Call it on the large stack. */
void backtrace_text(const tapvm_guest_end *end, char text[static TAPVM_USDT_MAX_BACKTRACE]);

#endif
