/* The public switch of the perf map, which probes/live keeps for the whole process. */
#include <tapvm/tools.h>

#if TAPVM_PROBES
#include "probes/live/watcher.h"
#endif

tapvm_error *tapvm_perf_map_enable(void)
{
#if TAPVM_PROBES
    return live_enable_perf_map();
#else
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED, "cannot write a perf map: this tapvm was built "
                                                    "with PROBES=0; use a default build");
#endif
}
