/* A session on which a VM waits for tapstat before it unloads a module or exits, and names go. */
#ifndef BPF_TAPSTAT_TARGET_LINGER_H
#define BPF_TAPSTAT_TARGET_LINGER_H

#include "bpf/tapstat/target/process.h"

/* It stays in place while it is open. A zeroed one is closed. */
struct linger_session {
    bool is_open;            /* false too once the VM has closed it, as an exec does */
    bool waits_for_memories; /* set it before opening, for a knock when one comes or goes */
    struct process *process;
    struct control_client door;
    struct watch door_watch, on_knock;
};

/* The VM waits, and answers other requests, until `on_knock` has returned. */
tapvm_error *linger_open(struct linger_session *linger, struct process *process,
                         struct watch on_knock);
void linger_close(struct linger_session *linger);

#endif
