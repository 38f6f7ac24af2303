/*
 * Stops the guest at --timeout and on a signal.
 *
 * Interrupting the store stops running code. A guest that is blocked in a system call also needs a
 * signal on its own thread, and one that arrives just before the call wakes nothing. So a timer
 * keeps signalling that thread until the guest has returned.
 */
#include "vm/cli/stop.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "vm/state/store.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define TIMER_SIGNAL SIGALRM
#define REPEAT_NS (20 * NS_PER_MS)
/* One request often arrives twice, as when both a terminal and a parent pass it on. */
#define SECOND_REQUEST_NS NS_PER_S
/* How long past the timeout a reader may hold up what is still to be written. */
#define PATIENCE_NS NS_PER_S
#define STALL_MS 100

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};

/* Set before any handler is installed. */
static pid_t guest_thread;
static timer_t timer;

/* When the timeout's patience ends, or 0. Any thread that writes a report reads it. */
static _Atomic uint64_t overdue_ns;

/* The guest's thread writes it, and only handlers on that thread read it. */
static tapvm_store *_Atomic running_store;

static atomic_int first_signal;
static _Atomic uint64_t first_signal_ns;

static void start_timer(uint64_t delay_ns)
{
    struct itimerspec times = {.it_value = timespec_from_ns(delay_ns),
                               .it_interval = timespec_from_ns(REPEAT_NS)};
    timer_settime(timer, 0, &times, NULL);
}

static void on_timer(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    bool is_ours = info->si_code == SI_TIMER || (info->si_code == SI_TKILL && first_signal);
    int saved_errno = errno;
    if (!is_ours) {
        stop_as_signal(TIMER_SIGNAL);
    } else if (running_store) {
        running_store->interrupt_cause = first_signal ? "signal" : "timeout";
        tapvm_store_interrupt(running_store);
        start_timer(REPEAT_NS);
    }
    errno = saved_errno;
}

void stop_as_signal(int number)
{
    int none = 0;
    if (!atomic_compare_exchange_strong(&first_signal, &none, number))
        return;
    first_signal_ns = now_ns();
    tgkill(getpid(), guest_thread, TIMER_SIGNAL);
}

static void die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    /* A container's first process is not ended by signals that it does not handle. */
    _exit(128 + number);
}

static void on_ending_signal(int number)
{
    int saved_errno = errno;
    uint64_t since_ns = first_signal_ns;
    if (since_ns && now_ns() - since_ns > SECOND_REQUEST_NS)
        die_of(number);
    stop_as_signal(number);
    errno = saved_errno;
}

/* Without SA_RESTART, so that they end a blocking call. */
static void install_handlers(void)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, TIMER_SIGNAL);
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(TIMER_SIGNAL, &action, NULL);
    action = (struct sigaction){.sa_handler = on_ending_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        /* What the parent ignores, as nohup does, stays ignored. */
        struct sigaction inherited;
        if (sigaction(ending_signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(ending_signals[i], &action, NULL);
    }
    pthread_sigmask(SIG_UNBLOCK, &handled, NULL);
}

tapvm_error *stop_arm(tapvm_store *store, uint64_t timeout_ns)
{
    guest_thread = gettid();
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TIMER_SIGNAL};
    event._sigev_un._tid = guest_thread; /* glibc has no name for sigev_notify_thread_id */
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
        return error_from_errno("cannot create a timer");
    uint64_t end_ns;
    if (timeout_ns && !__builtin_add_overflow(now_ns() + PATIENCE_NS, timeout_ns, &end_ns))
        overdue_ns = end_ns;
    running_store = store;
    install_handlers();
    if (timeout_ns && !first_signal)
        start_timer(timeout_ns);
    return NULL;
}

void stop_disarm(void)
{
    if (atomic_exchange(&running_store, NULL))
        timer_delete(timer);
}

bool stop_is_overdue(void)
{
    return overdue_ns && now_ns() >= overdue_ns;
}

bool stop_wait_for_reader(int fd)
{
    struct pollfd room = {.fd = fd, .events = POLLOUT};
    while (overdue_ns && poll(&room, 1, STALL_MS) <= 0)
        if (stop_is_overdue())
            return false;
    return true;
}

int stop_signal(void)
{
    return first_signal;
}

void stop_obey_signal(void)
{
    if (first_signal)
        die_of(first_signal);
}
