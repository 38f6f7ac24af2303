/* A command that tapstat runs. It shares tapstat's terminal, environment and standard streams. */
#ifndef BPF_TAPSTAT_OS_CHILD_H
#define BPF_TAPSTAT_OS_CHILD_H

#include "bpf/tapstat/os/loop.h"

#include <sys/types.h>

/* A shell adds this to the number of the signal that ended a command. */
#define STATUS_SIGNALLED 128

/* A zeroed one was never started. */
struct child {
    pid_t pid;
    int pidfd;
    bool has_exited;
    int status;      /* as a shell gives it, also when it could not be started */
    int sent_signal; /* by child_end, or 0 */
    struct loop *loop;
    struct watch watch;
};

/* The loop notes its exit. */
tapvm_error *child_start(struct child *child, struct loop *loop, char **argv);

bool child_is_running(const struct child *child);

/* The signal that tapstat got, else SIGTERM; 0 if the terminal has sent it to the command too. */
int child_ending_signal(void);

/* Sends it that signal, and waits a few seconds for its exit, without the loop. */
void child_end(struct child *child);

/* The same for its descendants too, since a shell does not pass a signal on. */
void child_end_with_descendants(struct child *child);

#endif
