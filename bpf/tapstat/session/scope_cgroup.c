/*
 * The scope --cgroup. Each VM that a scan finds there is attached by its pid. Attaching to its file
 * would switch the probes on in the other containers of the same image, and slow them down.
 */
#include "bpf/tapstat/session/scope.h"

#include "probes/base/error.h"
#include "probes/command/file_identity.h"
#include "probes/command/message.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* Shorter than for the host, since no later process is covered before a scan has found it. */
#define MIN_SCAN_PAUSE_NS (20 * NS_PER_MS)

struct cgroup_state {
    uint64_t next_scan_ns;
    size_t late_count;
    ARRAY(struct process *) refused; /* so that they are not tried again at every scan */
};

static bool is_known(void *context, pid_t pid)
{
    struct session *session = context;
    const struct cgroup_state *state = session->scope_state;
    for (size_t i = 0; i < state->refused.count; i++) {
        if (state->refused.items[i]->pid == pid) {
            session->scan.skipped[SKIP_REFUSED].count++;
            return true;
        }
    }
    struct process *process = scope_find(session, pid);
    if (!process)
        return false;
    struct file_identity identity;
    /* With no file at its old address, it is exiting or has called exec. */
    if (!identify_path(process->location.file, &identity) && errno == ENOENT)
        scope_drop(session, process);
    process->is_in_scope = true;
    return true;
}

static tapvm_error *add(void *session, struct process *process)
{
    process->is_in_scope = true;
    return scope_add(session, process);
}

/* A VM that has moved to another cgroup still owes what it counted in this one. */
static void drop_moved(struct session *session, struct process *process)
{
    tapvm_error *error = process->has_arrived ? process_call(process, "flush", NULL, NULL) : NULL;
    if (error && !process_is_gone(process))
        warn_of(
            error_prefix(error, "the latest events of process %d may be missing", process->pid));
    else
        tapvm_error_free(error);
    scope_drop(session, process);
}

static void forget_refused(struct cgroup_state *state, bool even_living)
{
    for (size_t i = state->refused.count; i-- > 0;) {
        if (even_living || process_is_gone(state->refused.items[i])) {
            process_free(state->refused.items[i]);
            state->refused.items[i] = state->refused.items[--state->refused.count];
        }
    }
}

static tapvm_error *scan(struct session *session)
{
    struct cgroup_state *state = session->scope_state;
    forget_refused(state, false);
    for (size_t i = 0; i < session->processes.count; i++)
        session->processes.items[i]->is_in_scope = false;
    tapvm_error *error =
        scope_scan(session, is_known, add, MIN_SCAN_PAUSE_NS, &state->next_scan_ns);
    for (size_t i = 0; !error && i < session->processes.count; i++) {
        struct process *process = session->processes.items[i];
        if (!process->is_in_scope && !process->has_exited && !process_is_gone(process))
            drop_moved(session, process);
    }
    return error;
}

static tapvm_error *attach_one(struct session *session, struct process *process)
{
    struct cgroup_state *state = session->scope_state;
    state->late_count += session->start_ns != 0;
    tapvm_error *refusal = process_check_version(process);
    if (!refusal)
        refusal = scope_attach_process(session, process);
    if (!refusal) {
        /* Else a later VM would notice its probes only on its watcher's next round. */
        tapvm_error *error = scope_admit(session, process);
        if (session->start_ns)
            process_request_flush(process);
        return error;
    }
    process->has_exited = true;
    if (proc_is_gone(process->pid)) {
        tapvm_error_free(refusal);
        return NULL;
    }
    struct process *kept;
    tapvm_error *gone = process_open(process->pid, &kept);
    if (gone || !ARRAY_PUSH(&state->refused, kept))
        process_free(kept);
    tapvm_error_free(gone);
    session->scan.skipped[SKIP_REFUSED].count++;
    session->attach_errors++;
    warn_of(refusal);
    return NULL;
}

static tapvm_error *attach_new(struct session *session)
{
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < session->processes.count; i++) {
        struct process *process = session->processes.items[i];
        if (!process->has_arrived && !process->has_exited)
            error = attach_one(session, process);
    }
    return error;
}

static tapvm_error *rescan(struct session *session, bool now, uint64_t *next_ns)
{
    struct cgroup_state *state = session->scope_state;
    tapvm_error *error = NULL;
    if (now || now_ns() >= state->next_scan_ns) {
        error = scan(session);
        if (!error)
            error = attach_new(session);
    }
    *next_ns = MIN(*next_ns, state->next_scan_ns);
    return error;
}

static tapvm_error *check_outcome(struct session *session)
{
    size_t late_count = ((const struct cgroup_state *)session->scope_state)->late_count;
    if (late_count > 0 && session->command->report)
        message(
            "warning: at least %zu %s meanwhile, and what ran before a scan found %s is missing; "
            "--binary has no such gap",
            late_count, late_count == 1 ? "VM came" : "VMs came", late_count == 1 ? "it" : "them");
    if (session->has_seen_a_vm)
        return NULL;
    return scope_explain_no_vm(session, "no scan found a VM in the cgroup; a brief one can start "
                                        "and end between two scans");
}

static void close_cgroup(struct session *session)
{
    struct cgroup_state *state = session->scope_state;
    forget_refused(state, true);
    free(state->refused.items);
}

const struct scope cgroup_scope = {
    .state_size = sizeof(struct cgroup_state),
    .scans = true,
    .find = scan,
    .attach = attach_new,
    .refresh = rescan,
    .check_outcome = check_outcome,
    .close = close_cgroup,
};
