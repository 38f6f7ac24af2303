/* The event loop, on epoll. */
#include "bpf/tapstat/os/loop.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A signal that follows another this closely is its echo: timeout(1) sends each one twice. */
#define ECHO_NS (500 * NS_PER_MS)

static volatile sig_atomic_t stop_signal, stop_from_terminal;
static uint64_t stop_ns; /* only the handler uses it */

static void (*volatile before_forced_exit)(void);

/* Wakes the loop when a signal lands just before it goes to sleep. */
static int wake_fd = -1;

static void note_stop(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (!stop_signal) {
        stop_from_terminal = info->si_code == SI_KERNEL;
        stop_signal = number;
        stop_ns = now_ns();
        eventfd_write(wake_fd, 1);
    } else if (now_ns() - stop_ns > ECHO_NS) {
        if (before_forced_exit)
            before_forced_exit();
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
    errno = saved_errno;
}

/* Unlike an ignored signal, a handled one is back to its default in a launched command. */
static void do_nothing(int number)
{
    (void)number;
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void handle_signals(void)
{
    struct sigaction stop = {.sa_sigaction = note_stop, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&stop.sa_mask);
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    if (!is_ignored(SIGHUP)) /* nohup */
        sigaction(SIGHUP, &stop, NULL);

    struct sigaction fail_the_write = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &fail_the_write, NULL);
    sigaction(SIGXFSZ, &fail_the_write, NULL);
    /* If this is inherited as ignored, a launched command's status is thrown away. */
    (void)signal(SIGCHLD, SIG_DFL);
}

static bool add(struct loop *loop, int fd, uint32_t events, struct watch *watch)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

tapvm_error *loop_open(struct loop *loop)
{
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (wake_fd < 0)
        wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (loop->epoll_fd < 0 || wake_fd < 0 || !add(loop, wake_fd, EPOLLIN | EPOLLET, NULL))
        return error_from_errno("cannot make an event loop");
    handle_signals();
    return NULL;
}

void loop_close(struct loop *loop)
{
    if (loop->epoll_fd >= 0)
        close(loop->epoll_fd);
    loop->epoll_fd = -1;
}

tapvm_error *loop_watch(struct loop *loop, int fd, struct watch *watch)
{
    return add(loop, fd, EPOLLIN, watch) ? NULL : error_from_errno("cannot watch a descriptor");
}

void loop_watch_hangup(struct loop *loop, int fd, struct watch *watch)
{
    add(loop, fd, EPOLLONESHOT, watch);
}

void loop_unwatch(struct loop *loop, int fd)
{
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

static int ms_until(uint64_t deadline_ns)
{
    uint64_t now = now_ns();
    if (deadline_ns <= now)
        return 0;
    uint64_t ms = (deadline_ns - now - 1) / NS_PER_MS + 1;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

/* One event a turn, so that a callback may free any watch. epoll takes turns among the ready. */
tapvm_error *loop_turn(struct loop *loop, uint64_t deadline_ns, bool *served)
{
    struct epoll_event event;
    int count = epoll_wait(loop->epoll_fd, &event, 1, ms_until(deadline_ns));
    if (count < 0 && errno != EINTR)
        return error_from_errno("cannot wait for events");
    struct watch *watch = count > 0 ? event.data.ptr : NULL;
    if (served)
        *served = watch != NULL;
    return watch ? watch->ready(watch->context) : NULL;
}

void loop_before_forced_exit(void (*mend)(void))
{
    before_forced_exit = mend;
}

int loop_stop_signal(void)
{
    return stop_signal;
}

bool loop_stop_came_from_terminal(void)
{
    return stop_from_terminal;
}
