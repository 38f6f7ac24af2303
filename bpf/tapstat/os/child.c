/* Starts a command and learns its exit status. */
#include "bpf/tapstat/os/child.h"

#include "bpf/tapstat/os/procfs.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/control/packet.h"
#include "probes/control/pidfd.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define EXIT_LIMIT_NS (5 * NS_PER_S)

static tapvm_error *reap(void *context)
{
    struct child *child = context;
    int status;
    if (waitpid(child->pid, &status, 0) < 0)
        return error_from_errno("cannot wait for the command");
    loop_unwatch(child->loop, child->pidfd);
    close(child->pidfd);
    child->has_exited = true;

    child->status = WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
    return NULL;
}

tapvm_error *child_start(struct child *child, struct loop *loop, char **argv)
{
    *child = (struct child){.loop = loop, .watch = {reap, child}};
    errno = posix_spawnp(&child->pid, argv[0], NULL, NULL, argv, environ);
    if (errno) {
        child->pid = 0;
        child->status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
        return error_from_errno("cannot run '%s'", argv[0]);
    }
    child->pidfd = sys_pidfd_open(child->pid);
    if (child->pidfd < 0)
        return error_from_errno("cannot watch the command");
    return loop_watch(loop, child->pidfd, &child->watch);
}

bool child_is_running(const struct child *child)
{
    return child->pid > 0 && !child->has_exited;
}

int child_ending_signal(void)
{
    if (loop_stop_came_from_terminal())
        return 0;
    return loop_stop_signal() ? loop_stop_signal() : SIGTERM;
}

static void await_end(struct child *child)
{
    child->sent_signal = child_ending_signal();
    if (control_wait(child->pidfd, now_ns() + EXIT_LIMIT_NS))
        warn_of(reap(child));
    if (child_is_running(child)) {
        message("the command, process %d, has not ended, and is left running", child->pid);
        child->status = EXIT_FAILURE;
    } else if (!loop_stop_signal() && child->status == STATUS_SIGNALLED + SIGTERM) {
        /* It ran for as long as it was asked to. */
        child->status = EXIT_SUCCESS;
    }
}

void child_end(struct child *child)
{
    kill(child->pid, child_ending_signal());
    await_end(child);
}

void child_end_with_descendants(struct child *child)
{
    pid_array pids = {0};
    warn_of(proc_list_descendants(child->pid, &pids));
    /* From here on the array holds handles, which no other process can come to own. */
    for (size_t i = 0; i < pids.count; i++)
        pids.items[i] = sys_pidfd_open(pids.items[i]);
    kill(child->pid, child_ending_signal());
    for (size_t i = 0; i < pids.count; i++)
        sys_pidfd_send_signal(pids.items[i], child_ending_signal());
    await_end(child);
    uint64_t deadline_ns = now_ns() + EXIT_LIMIT_NS;
    for (size_t i = 0; i < pids.count; i++) {
        if (pids.items[i] >= 0) {
            control_wait(pids.items[i], deadline_ns);
            close(pids.items[i]);
        }
    }
    free(pids.items);
}
