/* Finds the VM in a process and talks to it. Nothing that it says is trusted. */
#include "bpf/tapstat/target/process.h"

#include "bpf/tapstat/os/advice.h"
#include "bpf/tapstat/os/procfs.h"
#include "probes/base/error.h"
#include "probes/control/packet.h"
#include "probes/control/pidfd.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

static tapvm_error *check_is_process(pid_t pid)
{
    struct proc_status status;
    bool is_read = proc_status_read(pid, &status);
    if (!is_read && errno != ESRCH)
        return NULL;
    if (!is_read)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "there is no process %d%s", pid,
                               proc_own_pid_namespace() == INITIAL_PID_NAMESPACE
                                   ? ""
                                   : " in tapstat's PID namespace, which is not the host's");
    if (status.process != pid)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "%d is a thread of process %d; use -p %d", pid,
                               status.process, status.process);
    if (status.has_exited)
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "process %d has exited", pid);
    return NULL;
}

tapvm_error *process_open(pid_t pid, struct process **process)
{
    struct process *new = *process = calloc(1, sizeof *new);
    if (!new)
        return error_out_of_memory();
    new->pid = pid;
    new->control.socket = -1;
    /* First, so that what follows is about this process for as long as the handle says it lives. */
    new->pidfd = sys_pidfd_open(pid);
    tapvm_error *error = new->pidfd < 0 ? error_from_errno("cannot open process %d", pid)
                                        : control_locate(pid, &new->location);
    if (!error)
        return NULL;
    process_free(new);
    *process = NULL;
    tapvm_error *plainer = check_is_process(pid);
    tapvm_error_free(plainer ? error : NULL);
    return plainer ? plainer : advise_on_ptrace(error);
}

static void disconnect(struct process *process)
{
    if (process->control.socket >= 0)
        close(process->control.socket);
    process->control.socket = -1;
    process->selection_mask = 0;
}

void process_free(struct process *process)
{
    if (!process)
        return;
    disconnect(process);
    if (process->pidfd >= 0)
        close(process->pidfd);
    tapvm_error_free(process->flush_error);
    tapvm_error_free(process->misuse);
    json_decref(process->labels);
    free(process);
}

tapvm_error *process_check_version(const struct process *process)
{
    uint32_t version = process->location.anchor.version;
    if (version == CONTROL_VERSION)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                           "process %d speaks version %u of the control protocol, and this tapstat "
                           "version %d; use the tapstat that came with that tapvm",
                           process->pid, version, CONTROL_VERSION);
}

tapvm_error *process_open_file(const struct process *process, int *file)
{
    *file = open(process->location.file, O_PATH | O_CLOEXEC);
    return *file < 0 ? error_from_errno("cannot open the program of process %d", process->pid)
                     : NULL;
}

bool process_is_gone(const struct process *process)
{
    struct pollfd exit = {.fd = process->pidfd, .events = POLLIN};
    return poll(&exit, 1, 0) > 0;
}

tapvm_error *process_connect(const struct process *process, struct control_client *client)
{
    struct proc_status status;
    bool is_read = proc_status_read(process->pid, &status);
    if (!is_read && errno != ESRCH)
        return error_from_errno("cannot read the status of process %d", process->pid);
    if (!is_read || process_is_gone(process))
        return tapvm_error_new(TAPVM_ERROR_SYSTEM, "it has exited");
    if (status.is_stopped)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "it is stopped; `kill -CONT %d` resumes it",
                               process->pid);
    return client->socket >= 0 ? NULL : advise_on_ptrace(control_connect(process->pid, client));
}

/* The kernel drops a session that the VM has no descriptor for, and the VM cannot say so. */
static tapvm_error *explain_hangup(const struct process *process, tapvm_error *error)
{
    if (!error || tapvm_error_kind_of(error) != TAPVM_ERROR_SYSTEM)
        return error;
    int number = error_errno(error);
    long limit = number == 0 || number == EPIPE || number == ECONNRESET
                     ? proc_exhausted_descriptors(process->pid)
                     : -1;
    if (limit < 0)
        return error;
    tapvm_error_free(error);
    return tapvm_error_new(TAPVM_ERROR_SYSTEM,
                           "it has reached its limit of %ld open files, and has no descriptor for "
                           "the control channel; the guest runs on, and `prlimit -p %d --nofile=N` "
                           "raises the limit",
                           limit, process->pid);
}

static void end_flush(struct process *process, tapvm_error *error)
{
    if (process->flush == FLUSH_AWAITED || process->flush == FLUSH_OVERDUE)
        loop_unwatch(process->loop, process->control.socket);
    tapvm_error_free(process->flush_error);
    process->flush_error = error;
    process->flush = error ? FLUSH_FAILED : FLUSH_DONE;
}

bool process_is_connected(struct process *process)
{
    struct pollfd hangup = {.fd = process->control.socket};
    if (hangup.fd >= 0 && poll(&hangup, 1, 0) > 0) {
        end_flush(process, NULL);
        disconnect(process);
    }
    return process->control.socket >= 0;
}

tapvm_error *process_call(struct process *process, const char *request, json_t *arguments,
                          json_t **reply)
{
    return process_call_within(process, request, arguments, ANSWER_LIMIT_NS, reply);
}

tapvm_error *process_call_within(struct process *process, const char *request, json_t *arguments,
                                 uint64_t limit_ns, json_t **reply)
{
    tapvm_error *error = process_connect(process, &process->control);
    if (error) {
        json_decref(arguments);
        return error;
    }
    error = control_call(&process->control, request, arguments, limit_ns, reply);
    /* Replies come in order, so that call has passed over the one to an earlier flush. */
    if (!error && process->flush != FLUSH_FAILED)
        end_flush(process, NULL);
    return explain_hangup(process, error);
}

static tapvm_error *note_exit(void *context)
{
    struct process *process = context;
    process->has_exited = true;
    loop_unwatch(process->loop, process->pidfd);
    end_flush(process, NULL);
    return NULL;
}

void process_note_misuse(struct process *process, const json_t *status)
{
    const char *misuse = json_string_value(json_object_get(status, "misuse"));
    if (misuse && !process->misuse)
        process->misuse =
            tapvm_error_new(TAPVM_ERROR_INVALID, "process %d: %.500s", process->pid, misuse);
}

static void note_flush_reply(struct process *process, const json_t *reply)
{
    const char *refusal = json_string_value(json_object_get(reply, "error"));
    if (refusal) {
        end_flush(process, tapvm_error_new(TAPVM_ERROR_USAGE, "it refused: %.200s", refusal));
    } else if (json_integer_value(json_object_get(reply, "serial")) == process->control.serial) {
        const json_t *counting = json_object_get(reply, "counting");
        json_int_t behind = json_integer_value(json_object_get(reply, "threads_behind"));
        process_note_misuse(process, reply);
        process->is_counting = json_is_true(counting);
        process->threads_behind = behind > 0 ? (uint64_t)behind : 0;
        end_flush(process, NULL);
    }
}

static tapvm_error *read_flush_reply(void *context)
{
    struct process *process = context;
    json_t *reply;
    tapvm_error *error = control_receive(process->control.socket, CONTROL_MAX_REPLY_BYTES, &reply);
    if (error) {
        end_flush(process, explain_hangup(process, error));
        disconnect(process);
    } else if (reply) {
        note_flush_reply(process, reply);
        json_decref(reply);
    }
    return NULL;
}

tapvm_error *process_watch(struct process *process, struct loop *loop)
{
    process->loop = loop;
    process->exit_watch = (struct watch){note_exit, process};
    process->reply_watch = (struct watch){read_flush_reply, process};
    return loop_watch(loop, process->pidfd, &process->exit_watch);
}

static tapvm_error *send_flush(struct process *process)
{
    tapvm_error *error = process_connect(process, &process->control);
    if (error)
        return error;
    struct control_client *control = &process->control;
    json_t *request = json_pack("{ss sI}", "request", "flush", "serial", ++control->serial);
    error = request ? control_send(control->socket, request, CONTROL_MAX_REQUEST_BYTES)
                    : error_out_of_memory();
    json_decref(request);
    if (error)
        disconnect(process);
    return error ? error : loop_watch(process->loop, control->socket, &process->reply_watch);
}

void process_request_flush(struct process *process)
{
    if (process->has_exited || process->flush == FLUSH_AWAITED || process->flush == FLUSH_OVERDUE)
        return;
    bool was_connected = process->control.socket >= 0;
    tapvm_error *error = send_flush(process);
    if (error && was_connected && process->control.socket < 0) {
        /* After an exec, a new VM may be listening. */
        tapvm_error_free(error);
        error = send_flush(process);
    }
    end_flush(process, explain_hangup(process, error));
    if (process->flush == FLUSH_DONE)
        process->flush = FLUSH_AWAITED;
}
