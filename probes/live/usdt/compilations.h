/* Fires the compile__* probes. */
#ifndef PROBES_LIVE_USDT_COMPILATIONS_H
#define PROBES_LIVE_USDT_COMPILATIONS_H

#include "probes/live/usdt/usdt_sites.h"

#include <tapvm/compilation.h>

#define COMPILE_PROBES                                                                             \
    (USDT_BIT(compile__queued) | USDT_BIT(compile__unqueued) | USDT_BIT(compile__start) |          \
     USDT_BIT(compile__done) | USDT_BIT(compile__failed) | USDT_BIT(compile__deopt) |              \
     USDT_BIT(compile__invalidated))

/* A tracer's on_compilation. */
void compilations_fire(void *data, const tapvm_compilation *event);

#endif
