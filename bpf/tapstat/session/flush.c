/* Flushes a session's processes. */
#include "bpf/tapstat/session/flush.h"

#include "probes/command/message.h"
#include "probes/control/packet.h"

#include <inttypes.h>

/* A VM may have to compile its hot code again before it can count. */
#define READY_LIMIT_NS (60 * NS_PER_S)
#define READY_NOTICE_NS (2 * NS_PER_S)
#define READY_PAUSE_NS (10 * NS_PER_MS)
/* A thread that takes longer to reach a safepoint may never do so. */
#define BEHIND_LIMIT_NS NS_PER_S
/* An exiting process closes its channel a moment before its exit shows. */
#define EXIT_LAG_NS (500 * NS_PER_MS)

static bool any_process(const struct session *session, bool (*is)(const struct process *))
{
    for (size_t i = 0; i < session->processes.count; i++)
        if (!session->processes.items[i]->has_exited && is(session->processes.items[i]))
            return true;
    return false;
}

static bool is_awaited(const struct process *process)
{
    return process->flush == FLUSH_AWAITED;
}

static bool is_getting_ready(const struct process *process)
{
    return process->flush == FLUSH_DONE && !process->is_counting;
}

static bool is_behind(const struct process *process)
{
    return process->flush == FLUSH_DONE && process->threads_behind > 0;
}

tapvm_error *flush_all(struct session *session)
{
    for (size_t i = 0; i < session->processes.count; i++)
        process_request_flush(session->processes.items[i]);
    uint64_t deadline_ns = now_ns() + ANSWER_LIMIT_NS;
    tapvm_error *error = NULL;
    while (!error && any_process(session, is_awaited) && now_ns() < deadline_ns)
        error = loop_turn(&session->loop, deadline_ns, NULL);
    /* These are not waited for again until they have caught up. */
    for (size_t i = 0; i < session->processes.count; i++)
        if (is_awaited(session->processes.items[i]))
            session->processes.items[i]->flush = FLUSH_OVERDUE;
    return error;
}

static bool is_worth_waiting(const struct session *session, uint64_t waited_ns)
{
    if (waited_ns < BEHIND_LIMIT_NS && any_process(session, is_behind))
        return true;
    return waited_ns < READY_LIMIT_NS && programs_need_counting(&session->programs) &&
           any_process(session, is_getting_ready);
}

tapvm_error *flush_until_ready(struct session *session)
{
    uint64_t start_ns = now_ns();
    bool has_told = false;
    tapvm_error *error = flush_all(session);
    while (!error && !loop_stop_signal() && is_worth_waiting(session, now_ns() - start_ns)) {
        if (!has_told && now_ns() - start_ns > READY_NOTICE_NS) {
            message("waiting for the VM to start counting");
            has_told = true;
        }
        error = loop_turn(&session->loop, now_ns() + READY_PAUSE_NS, NULL);
        if (!error)
            error = flush_all(session);
    }
    return error;
}

/* Why the process did not flush, or NULL. */
static const char *cause_of_silence(const struct process *process, uint64_t exit_deadline_ns)
{
    if (process->flush == FLUSH_OVERDUE)
        return "it does not answer; is it frozen?";
    if (process->flush != FLUSH_FAILED)
        return NULL;
    tapvm_error_kind kind = tapvm_error_kind_of(process->flush_error);
    /* With no engine it has nothing to flush. */
    if (kind == TAPVM_ERROR_UNSUPPORTED || process_is_gone(process))
        return NULL;
    if (kind == TAPVM_ERROR_SYSTEM && !process->has_been_warned_of &&
        control_wait(process->pidfd, exit_deadline_ns))
        return NULL;
    return tapvm_error_message(process->flush_error);
}

bool flush_warn_of_gaps(struct session *session)
{
    uint64_t exit_deadline_ns = now_ns() + EXIT_LAG_NS;
    bool needs_counting = programs_need_counting(&session->programs);
    bool has_gap = false;
    for (size_t i = 0; i < session->processes.count; i++) {
        struct process *process = session->processes.items[i];
        if (process->has_exited)
            continue;
        const char *cause = cause_of_silence(process, exit_deadline_ns);
        bool is_off = needs_counting && is_getting_ready(process) && process->control.serial > 0;
        bool is_news = !process->has_been_warned_of;
        if (is_news && cause)
            message("warning: the latest events of process %d may be missing: %s", process->pid,
                    cause);
        else if (is_news && is_off)
            message("warning: process %d has not started counting", process->pid);
        else if (is_news && is_behind(process))
            message("warning: %" PRIu64 " of the threads of process %d have not reached a "
                    "safepoint, and are left out until they do",
                    process->threads_behind, process->pid);
        process->has_been_warned_of = cause || is_off || is_behind(process);
        has_gap |= cause != NULL;
    }
    return has_gap;
}
