/* The system calls that every version of WASI makes in the same way. */
#include "vm/wasi/system_calls.h"

#include "probes/base/array.h"
#include "probes/base/clock.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/random.h>

/*
 * After a stop, as by SIGSTOP, a debugger or a frozen cgroup, Linux resumes ppoll with the time
 * that was left, but poll with its deadline. So ppoll gets only the last fraction of a millisecond.
 * Returns as they do.
 */
static int wait_towards(struct pollfd *polled, size_t count, uint64_t deadline_ns)
{
    if (deadline_ns == NO_DEADLINE)
        return poll(polled, count, -1);
    uint64_t now = now_ns(), left_ns = deadline_ns > now ? deadline_ns - now : 0;
    if (count == 0 && left_ns > 0) {
        struct timespec deadline = timespec_from_ns(deadline_ns);
        errno = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
        return errno ? -1 : 0;
    }
    if (left_ns >= NS_PER_MS)
        return poll(polled, count, (int)MIN(left_ns / NS_PER_MS, INT_MAX));
    struct timespec left = timespec_from_ns(left_ns);
    return ppoll(polled, count, &left, NULL);
}

int poll_until(const tapvm_store *store, struct pollfd *polled, size_t count, uint64_t deadline_ns)
{
    int ready, error;
    do {
        ready = wait_towards(polled, count, deadline_ns);
        error = errno_of(ready);
    } while (ready == 0 ? now_ns() < deadline_ns : should_retry(store, error));
    return error;
}

int fill_with_random(const tapvm_store *store, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (tapvm_store_is_interrupted(store))
            return EINTR;
        ssize_t count = getrandom((char *)buffer + done, size - done, 0);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

int advise_on_file(int host, off_t offset, off_t size, uint32_t advice)
{
    static const int host_advice[] = {POSIX_FADV_NORMAL,   POSIX_FADV_SEQUENTIAL,
                                      POSIX_FADV_RANDOM,   POSIX_FADV_WILLNEED,
                                      POSIX_FADV_DONTNEED, POSIX_FADV_NOREUSE};
    if (advice >= COUNT_OF(host_advice))
        return EINVAL;
    return posix_fadvise(host, offset, size, host_advice[advice]);
}

/*
 * WASI has no setsockopt, so a guest cannot ask for TCP_NODELAY as servers do. Without it, an
 * answer written in two parts waits 40 ms for the client's delayed ACK. Other protocols refuse it.
 */
void send_without_delay(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}
