/* Any word in --by may be a label's key, so only the VMs can tell one from a misspelt group. */
#ifndef BPF_TAPSTAT_SESSION_LABEL_GROUPS_H
#define BPF_TAPSTAT_SESSION_LABEL_GROUPS_H

#include "bpf/tapstat/session/session.h"
#include "probes/report/groups.h"

/* For `start`: with -p, fails for a key that none of the processes has. */
tapvm_error *label_groups_check(struct session *session, const struct groups *groups);

/* For a report of code that ran: warns of each key that was not seen, then counts it as seen. */
void label_groups_warn(const struct groups *groups, bool has_seen[static MAX_GROUP_LABELS]);

#endif
