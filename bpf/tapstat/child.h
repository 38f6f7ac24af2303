/* A command that tapstat runs. It shares tapstat's terminal, environment and standard streams. */
#ifndef BPF_TAPSTAT_CHILD_H
#define BPF_TAPSTAT_CHILD_H

#include "bpf/tapstat/loop.h"

#include <sys/types.h>

/* A shell adds this to the number of the signal that ended a command. */
#define STATUS_SIGNALLED 128

/* A zeroed one was never started. */
struct child {
    pid_t pid;
    int pidfd;
    bool has_exited;
    int status; /* as a shell gives it, also when it could not be started */
    struct loop *loop;
    struct watch watch;
};

/* The loop notes its exit. */
tapvm_error *child_start(struct child *child, struct loop *loop, char **argv);

bool child_is_running(const struct child *child);

/* Waits for its exit without the loop. False if the time ran out. */
bool child_wait(struct child *child, uint64_t limit_ns);

#endif
