/* A session's list of processes, what the scopes share, and the simplest scope: -p. */
#include "bpf/tapstat/session/scope.h"

#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

/* On a host with many processes, this keeps scanning to a fiftieth of a core. */
#define PAUSE_PER_SCAN_TIME 50

struct process *scope_find(const struct session *session, pid_t pid)
{
    for (size_t i = 0; i < session->processes.count; i++) {
        struct process *process = session->processes.items[i];
        if (process->pid == pid && !process->has_exited && !process_is_gone(process))
            return process;
    }
    return NULL;
}

tapvm_error *scope_scan(struct session *session, bool (*is_known)(void *session, pid_t pid),
                        tapvm_error *(*visit)(void *session, struct process *process),
                        uint64_t min_pause_ns, uint64_t *next_ns)
{
    uint64_t start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    struct scan_visitor visitor = {
        .visit = visit, .is_known = is_known, .context = session, .will_attach = true};
    tapvm_error *error = scan_run(&session->scan, session->settings, &visitor);
    session->attach_errors += scan_warn(&session->scan);
    uint64_t pause_ns = (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_cpu_ns) * PAUSE_PER_SCAN_TIME;
    *next_ns = now_ns() + MAX(pause_ns, min_pause_ns);
    return error;
}

tapvm_error *scope_explain_no_vm(const struct session *session, const char *warning)
{
    if (!session->command->report) {
        message("warning: %s", warning);
        return NULL;
    }
    for (enum skip_reason reason = 0; reason < SKIP_REFUSED; reason++) {
        tapvm_error *error = scan_describe(&session->scan, reason);
        if (error)
            return error_prefix(error, "no VM was attached");
    }
    if (session->scan.skipped[SKIP_REFUSED].count > 0)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "no VM was attached: all %" PRIu64 " failed",
                               session->scan.skipped[SKIP_REFUSED].count);
    if (session->scope->attaches_to_files && proc_own_pid_namespace() != INITIAL_PID_NAMESPACE)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM,
                               "no VM ran in tapstat's PID namespace, and it cannot see beyond it");
    message("warning: %s", warning);
    return NULL;
}

tapvm_error *scope_add(struct session *session, struct process *process)
{
    tapvm_error *error = process_watch(process, &session->loop);
    if (!error && !ARRAY_PUSH(&session->processes, process))
        error = error_out_of_memory();
    if (error)
        process_free(process);
    return error;
}

tapvm_error *scope_attach_process(struct session *session, struct process *process)
{
    if (!session->programs.object || session->has_let_go)
        return NULL;
    int file;
    tapvm_error *error = process_open_file(process, &file);
    if (!error) {
        error = programs_attach(&session->programs, file, process->pid, &process->attachment);
        error = error ? error_prefix(error, "cannot attach to process %d", process->pid) : NULL;
        close(file);
    }
    /* If it is gone, its pid may have named another process by the time of the attach. */
    if (!process_is_gone(process))
        return error;
    tapvm_error_free(error);
    return tapvm_error_new(TAPVM_ERROR_SYSTEM, "process %d has exited", process->pid);
}

tapvm_error *scope_admit(struct session *session, struct process *process)
{
    session->has_seen_a_vm = true;
    /* What the last holder of this pid did must get its names before they are replaced. */
    tapvm_error *error =
        module_copies_remember(session->copies, process->pid) ? session_collect(session) : NULL;
    if (!error)
        error = support_check(session, process);
    module_copies_arrive(session->copies, process);
    if (session->listings.wants_code ||
        (!session->scope->scans && programs_need_counting(&session->programs)))
        listings_arrive(&session->listings, process, session->settings->launch);
    if (!error)
        error = held_selection_acquire(session, process);
    process->has_arrived = !error;
    if (!error && session->command->arrive)
        error = session->command->arrive(session, session->state, process);
    return error;
}

/* Its links would go on counting what it does next, or count it twice if it is found again. */
void scope_drop(struct session *session, struct process *process)
{
    process->has_exited = true;
    programs_retire(&session->programs, &process->attachment);
    programs_detach_retired(&session->programs);
}

void scope_remove_exited(struct session *session)
{
    for (size_t i = session->processes.count; i-- > 0;) {
        struct process *process = session->processes.items[i];
        if (!process->has_exited)
            continue;
        session->processes.items[i] = session->processes.items[--session->processes.count];
        if (process->has_arrived && session->command->leave)
            session->command->leave(session->state, process);
        held_selection_drop(session, process);
        listings_leave(&session->listings, process);
        module_copies_leave(session->copies, process);
        programs_retire(&session->programs, &process->attachment);
        process_free(process);
    }
}

static tapvm_error *find_targets(struct session *session)
{
    const pid_array *pids = &session->settings->pids;
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < pids->count; i++) {
        struct process *process;
        error = process_open(pids->items[i], &process);
        if (!error)
            error = scope_add(session, process);
        if (!error)
            error = process_check_version(process);
    }
    return error;
}

static tapvm_error *attach_targets(struct session *session)
{
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < session->processes.count; i++) {
        error = scope_attach_process(session, session->processes.items[i]);
        if (!error)
            error = scope_admit(session, session->processes.items[i]);
    }
    return error;
}

static tapvm_error *stop_with_targets(struct session *session, bool now, uint64_t *next_ns)
{
    (void)now;
    (void)next_ns;
    session->is_stopping |= session->processes.count == 0;
    return NULL;
}

const struct scope pid_scope = {
    .find = find_targets,
    .attach = attach_targets,
    .refresh = stop_with_targets,
};
