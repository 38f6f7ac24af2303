/* Has the event loop call a watch from a given time on, until the timer is set again. */
#ifndef BPF_TAPSTAT_OS_TIMER_H
#define BPF_TAPSTAT_OS_TIMER_H

#include "bpf/tapstat/os/loop.h"

/* A zeroed one may be closed. */
struct timer {
    bool is_open;
    int fd;
};

tapvm_error *timer_open(struct timer *timer, struct loop *loop, struct watch *watch);
void timer_close(struct timer *timer);

/* On the clock of now_ns(); NO_DEADLINE for never. */
void timer_set(struct timer *timer, uint64_t deadline_ns);

#endif
