/*
 * Where the framework meets live tracing: the USDT probes, their watcher thread and the control
 * channel. All these calls attach and detach tracers, so the caller holds no lock of its own.
 */
#ifndef PROBES_LIVE_WATCHER_H
#define PROBES_LIVE_WATCHER_H

#include <tapvm/code.h>

/* Once the instrumenter works, and before its first unit. Its language may then be called. */
tapvm_error *live_register(tapvm_instrumenter *instrumenter);

/* Fires the last batch. When it returns, the watcher has let go of the instrumenter. */
void live_unregister(tapvm_instrumenter *instrumenter);

/*
 * Before a unit loads and before an outermost call: obeys the semaphores now, without waiting for
 * the watcher. While none has changed, this only loads them.
 */
void live_catch_up(void);

/* Before instances are freed: fires a batch that still has their sizes, at most once a second. */
void live_fire_last_sizes(void);

/* Before names go: waits for the tracers that asked for that. While none has, one load. */
void live_linger(void);
/* Likewise once a unit has loaded, for the tracers that read it themselves. */
void live_hold_load(bool has_unread_links);
/* Likewise for those that watch addresses. */
void live_hold_memories(void);

/* tapvm_perf_map_enable */
tapvm_error *live_enable_perf_map(void);

#endif
