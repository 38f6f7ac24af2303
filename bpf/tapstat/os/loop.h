/* The event loop: descriptors to watch, and the signals that ask tapstat to stop. */
#ifndef BPF_TAPSTAT_OS_LOOP_H
#define BPF_TAPSTAT_OS_LOOP_H

#include <tapvm/base.h>

#define NO_DEADLINE UINT64_MAX

struct loop {
    int epoll_fd;
};

/* Its owner keeps it in place until the descriptor is closed or unwatched. */
struct watch {
    /* Called while the descriptor is readable or has hung up. An error ends the session. */
    tapvm_error *(*ready)(void *context);
    void *context;
};

/* From now on SIGINT, SIGTERM and SIGHUP are noted; a second one has its usual effect. */
tapvm_error *loop_open(struct loop *loop);
void loop_close(struct loop *loop);

tapvm_error *loop_watch(struct loop *loop, int fd, struct watch *watch);
void loop_unwatch(struct loop *loop, int fd);

/* Waits for the reader of a pipe or socket to go. Other files have no such event. */
void loop_watch_hangup(struct loop *loop, int fd, struct watch *watch);

/* Serves at most one descriptor; returns early on a signal. `served` may be NULL. */
tapvm_error *loop_turn(struct loop *loop, uint64_t deadline_ns, bool *served);

/* `mend` runs in the handler of a second signal, before that ends tapstat. NULL for nothing. */
void loop_before_forced_exit(void (*mend)(void));

/* The first signal that asked to stop, or 0. */
int loop_stop_signal(void);

/* The terminal signals the whole foreground group, and so a launched command too. */
bool loop_stop_came_from_terminal(void);

#endif
