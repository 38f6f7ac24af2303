/* Tells the user why events were lost, why their counts went to "(other)", or why none came. */
#ifndef BPF_TAPSTAT_SESSION_LOSSES_H
#define BPF_TAPSTAT_SESSION_LOSSES_H

#include "bpf/tapstat/session/session.h"

struct loss_advice {
    const char *outcome;            /* such as "events were lost" */
    uint32_t max_keys;              /* of the command's map, and rows of its report */
    const char *for_map, *for_ring; /* what to do when that was full; NULL if it has none */
};

/* One warning for each cause that has come up since the last call. */
void losses_explain(struct session *session, const struct loss_advice *advice);

/*
 * At the last report of a session that has observed nothing, says "no WHAT meanwhile; HINT",
 * unless a loss, a filter or the lack of any VM is the reason, or nobody reads the report.
 */
void explain_no_events(const struct session *session, const struct window *window, const char *what,
                       const char *hint);

#define HINT_OF_STACKS "`tapstat stacks` shows what the guest is doing"

#endif
