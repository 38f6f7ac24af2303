/* A session's list of processes, and the simplest scope: -p PID. */
#include "bpf/tapstat/scope.h"

#include "probes/support/error.h"

#include <unistd.h>

struct process *scope_find(const struct session *session, pid_t pid)
{
    for (size_t i = 0; i < session->processes.count; i++) {
        struct process *process = session->processes.items[i];
        if (process->pid == pid && !process->has_exited && !process_is_gone(process))
            return process;
    }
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
    tapvm_error *error = selection_hold(session, process);
    process->has_arrived = !error;
    if (!error && session->hooks->arrive)
        error = session->hooks->arrive(session, session->state, process);
    return error;
}

void scope_remove_exited(struct session *session)
{
    for (size_t i = session->processes.count; i-- > 0;) {
        struct process *process = session->processes.items[i];
        if (!process->has_exited)
            continue;
        session->processes.items[i] = session->processes.items[--session->processes.count];
        if (process->has_arrived && session->hooks->leave)
            session->hooks->leave(session, session->state, process);
        selection_drop(session, process);
        programs_retire(&session->programs, &process->attachment);
        process_free(process);
    }
}

static tapvm_error *find_target(struct session *session)
{
    struct process *process;
    tapvm_error *error = process_open(session->settings->pid, &process);
    if (!error)
        error = scope_add(session, process);
    return error ? error : process_check_version(process);
}

static tapvm_error *attach_target(struct session *session)
{
    struct process *process = session->processes.items[0];
    tapvm_error *error = scope_attach_process(session, process);
    return error ? error : scope_admit(session, process);
}

static tapvm_error *stop_with_target(struct session *session, bool now, uint64_t *next_ns)
{
    (void)now;
    (void)next_ns;
    session->is_stopping |= session->processes.count == 0;
    return NULL;
}

static void end_companion(struct session *session)
{
    if (child_is_running(&session->child))
        child_end_with_descendants(&session->child);
}

const struct scope pid_scope = {
    .find = find_target,
    .attach = attach_target,
    .refresh = stop_with_target,
    .close = end_companion,
};
