/* Both halves of the launch handshake. */
#include "probes/control/launch.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/control/packet.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Shell scripts redirect the descriptors up to 9 as they please. */
#define LOWEST_INHERITED 50

tapvm_error *launch_open(struct launch *launch)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return error_from_errno("cannot make a socket for the command");
    launch->listener = pair[0];
    launch->inherited = fcntl(pair[1], F_DUPFD, LOWEST_INHERITED);
    if (launch->inherited < 0) /* the limit on descriptors is lower than that */
        launch->inherited = fcntl(pair[1], F_DUPFD, STDERR_FILENO + 1);
    tapvm_error *error = NULL;
    if (launch->inherited < 0) {
        error = error_from_errno("cannot make a socket for the command");
        close(pair[0]);
    }
    snprintf(launch->value, sizeof launch->value, "%d:%" PRIu64, launch->inherited,
             control_socket_inode(pair[1]));
    close(pair[1]);
    return error;
}

int launch_accept(const struct launch *launch, pid_t *pid)
{
    int waiting = control_answer(launch->listener);
    if (waiting < 0)
        return -1;
    *pid = control_socket_maker(waiting);
    if (*pid > 0)
        return waiting;
    close(waiting);
    errno = EPROTO;
    return -1;
}

/* The variable outlives the descriptor when a parent closes what it inherited. */
static int inherited_door(void)
{
    const char *value = secure_getenv(LAUNCH_VARIABLE);
    if (!value)
        return -1;
    char *rest;
    unsigned long door = strtoul(value, &rest, 10);
    if (*rest != ':' || door > INT_MAX)
        return -1;
    uint64_t inode = strtoull(rest + 1, &rest, 10);
    return !*rest && inode && control_socket_inode((int)door) == inode ? (int)door : -1;
}

void launch_announce(uint64_t limit_ns)
{
    int door = inherited_door();
    if (door < 0)
        return;
    uint64_t deadline_ns = now_ns() + limit_ns;
    int hold;
    /* The door's queue fills when some hundreds of VMs start at once. */
    while ((hold = control_knock(door)) < 0 && errno == EAGAIN && now_ns() < deadline_ns)
        sleep_ns(10 * NS_PER_MS);
    if (hold < 0)
        return;
    control_wait(hold, deadline_ns);
    close(hold);
}
