/* A timerfd. Setting one makes it unreadable again, so it is never read. */
#include "bpf/tapstat/os/timer.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"

#include <sys/timerfd.h>
#include <unistd.h>

tapvm_error *timer_open(struct timer *timer, struct loop *loop, struct watch *watch)
{
    timer->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    timer->is_open = timer->fd >= 0;
    return timer->is_open ? loop_watch(loop, timer->fd, watch)
                          : error_from_errno("cannot make a timer");
}

void timer_close(struct timer *timer)
{
    if (timer->is_open)
        close(timer->fd);
    timer->is_open = false;
}

void timer_set(struct timer *timer, uint64_t deadline_ns)
{
    struct itimerspec setting = {0};
    if (deadline_ns != NO_DEADLINE)
        setting.it_value = timespec_from_ns(deadline_ns);
    timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &setting, NULL);
}
