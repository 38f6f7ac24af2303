/*
 * The scope `-- COMMAND`. Each VM among the command's descendants announces itself and waits while
 * tapstat attaches to its pid, so other processes of the same file are left alone.
 */
#include "bpf/tapstat/session/scope.h"

#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/control/launch.h"
#include "probes/control/pidfd.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct launch_state {
    struct launch launch;
    bool is_open;
    struct watch watch;
    size_t missed_count;
};

static tapvm_error *attach_announced(struct session *session, pid_t pid, struct process **process)
{
    /* A pid announces itself again after an exec. */
    struct process *earlier = scope_find(session, pid);
    if (earlier)
        scope_drop(session, earlier);
    tapvm_error *error = process_open(pid, process);
    if (!error)
        error = scope_add(session, *process);
    if (error)
        return error;
    error = process_check_version(*process);
    if (!error)
        error = scope_attach_process(session, *process);
    (*process)->has_exited = error != NULL;
    return error;
}

static void count_missed(struct session *session, tapvm_error *cause)
{
    struct launch_state *state = session->scope_state;
    state->missed_count++;
    session->attach_errors++;
    warn_of(cause);
}

static tapvm_error *serve_waiting_vm(struct session *session, pid_t pid)
{
    struct process *process = scope_find(session, pid);
    /* A VM that took a selection calls again once it has a module to match it with. */
    if (process && process_is_connected(process)) {
        held_selection_survey(session, process);
        return NULL;
    }
    tapvm_error *missed = attach_announced(session, pid, &process);
    if (!missed)
        return scope_admit(session, process);
    count_missed(session, missed);
    return NULL;
}

static tapvm_error *answer_announcement(void *context)
{
    struct session *session = context;
    struct launch_state *state = session->scope_state;
    pid_t pid;
    int hold = launch_accept(&state->launch, &pid);
    if (hold < 0) {
        int failure = errno;
        if (failure != EAGAIN && failure != EPROTO && failure != EPIPE)
            count_missed(session, error_from_errno("cannot attach to one of the command's VMs"));
        if (failure != EAGAIN && failure != EPROTO && failure != EMFILE)
            loop_unwatch(&session->loop, state->launch.listener);
        return NULL;
    }
    tapvm_error *error = serve_waiting_vm(session, pid);
    close(hold);
    return error;
}

static tapvm_error *find_none(struct session *session)
{
    (void)session;
    return NULL;
}

static tapvm_error *launch_command(struct session *session)
{
    struct launch_state *state = session->scope_state;
    tapvm_error *error = launch_open(&state->launch);
    if (error)
        return error;
    state->is_open = true;
    state->watch = (struct watch){answer_announcement, session};
    error = loop_watch(&session->loop, state->launch.listener, &state->watch);
    if (!error && setenv(LAUNCH_VARIABLE, state->launch.value, 1) != 0)
        error = error_out_of_memory();
    if (!error)
        error = child_start(&session->child, &session->loop, session->settings->launch);
    close(state->launch.inherited);
    return error;
}

static tapvm_error *check_all_were_seen(struct session *session)
{
    const struct launch_state *state = session->scope_state;
    if (state->missed_count > 0)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "the report lacks %zu of the command's VMs",
                               state->missed_count);
    if (session->has_seen_a_vm)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_SYSTEM,
                           "'%s' started no tapvm with probes; if it goes through sudo, a daemon "
                           "or anything else that drops descriptors or variables, use --binary",
                           session->settings->launch[0]);
}

/* The session ended first. A shell does not pass a signal on, so the VMs get it too. */
static void end_command(struct session *session)
{
    int signal = child_ending_signal();
    for (size_t i = 0; signal && i < session->processes.count; i++)
        if (session->processes.items[i]->pid != session->child.pid)
            sys_pidfd_send_signal(session->processes.items[i]->pidfd, signal);
    child_end(&session->child);
}

static void close_launch(struct session *session)
{
    const struct launch_state *state = session->scope_state;
    if (state->is_open)
        close(state->launch.listener);
    if (child_is_running(&session->child))
        end_command(session);
}

const struct scope launch_scope = {
    .state_size = sizeof(struct launch_state),
    .find = find_none,
    .attach = launch_command,
    .check_outcome = check_all_were_seen,
    .close = close_launch,
};
