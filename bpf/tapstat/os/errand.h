/* Work on a target's memory or files, which can block for good, as on a FUSE mount that stalls. */
#ifndef BPF_TAPSTAT_OS_ERRAND_H
#define BPF_TAPSTAT_OS_ERRAND_H

#include <tapvm/base.h>

/*
 * Calls `work` on a thread of its own, and waits. Of tapstat's descriptors it has only `kept`,
 * which may be -1. An error means that `data` is no longer the caller's: it goes to `discard`, once
 * the thread has let go. The kind is TAPVM_ERROR_LIMIT if the time ran out.
 */
tapvm_error *errand_run(void (*work)(void *data), void (*discard)(void *data), void *data, int kept,
                        unsigned limit_seconds);

#endif
