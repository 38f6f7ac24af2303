/* The ways to say which processes a session follows, and what they share. */
#ifndef BPF_TAPSTAT_SESSION_SCOPE_H
#define BPF_TAPSTAT_SESSION_SCOPE_H

#include "bpf/tapstat/session/session.h"

struct scope {
    size_t state_size; /* of session->scope_state, which starts zeroed */
    bool attaches_to_files;
    bool scans; /* nobody named its processes, so the failure of one is only a warning */
    /* Adds the processes that are there already, and attaches nothing. */
    tapvm_error *(*find)(struct session *session);
    tapvm_error *(*attach)(struct session *session);
    /* Looks for new processes if it is time, or `now`, and lowers *next_ns. May be NULL. */
    tapvm_error *(*refresh)(struct session *session, bool now, uint64_t *next_ns);
    /* Retires the attachments that no process holds. May be NULL. */
    void (*let_go)(struct session *session);
    /* After the last report: an error if that was empty for want of a VM. May be NULL. */
    tapvm_error *(*check_outcome)(struct session *session);
    /* Runs whatever came before, while the processes are still listed. May be NULL. */
    void (*close)(struct session *session);
};

extern const struct scope pid_scope, cgroup_scope, launch_scope, file_scope;

struct process *scope_find(const struct session *session, pid_t pid);

/*
 * Runs the session's scan with callbacks that get the session, and warns of what it skipped. Sets
 * *next_ns to when the next one is due.
 */
tapvm_error *scope_scan(struct session *session, bool (*is_known)(void *session, pid_t pid),
                        tapvm_error *(*visit)(void *session, struct process *process),
                        uint64_t min_pause_ns, uint64_t *next_ns);

/* For a scanning scope that saw no VM: an error if it could not have, and else this warning. */
tapvm_error *scope_explain_no_vm(const struct session *session, const char *warning);

/* Takes over `process`, also on failure. */
tapvm_error *scope_add(struct session *session, struct process *process);

/* Attaches to this one process. */
tapvm_error *scope_attach_process(struct session *session, struct process *process);

/* Tells the command of a process whose probes are attached. */
tapvm_error *scope_admit(struct session *session, struct process *process);

/* Detaches at once from a process that may live on, and marks it as exited. */
void scope_drop(struct session *session, struct process *process);

/* Tells the command of the processes that have exited, and frees them. */
void scope_remove_exited(struct session *session);

#endif
