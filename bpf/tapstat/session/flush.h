/* The edges of a window: has every VM fire what it has counted, and says who could not. */
#ifndef BPF_TAPSTAT_SESSION_FLUSH_H
#define BPF_TAPSTAT_SESSION_FLUSH_H

#include "bpf/tapstat/session/session.h"

/* Asks all at once, and runs the loop until they have answered or ANSWER_LIMIT_NS has passed. */
tapvm_error *flush_all(struct session *session);

/* Flushes until every VM that answers has switched on what the attached probes need. */
tapvm_error *flush_until_ready(struct session *session);

/* Warns, once for each process, of what the last flush left out. True if a VM did not answer. */
bool flush_warn_of_gaps(struct session *session);

#endif
