/* Sends and receives the control channel's packets. */
#include "probes/control/packet.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/control/protocol.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The same in every version, so that a mismatch can be explained on the session that follows. */
static const char KNOCK[] = "tapvm";

/* Alignment leaves room for a second descriptor, which a peer may use. */
union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

tapvm_error *control_send(int socket, json_t *message, size_t limit)
{
    if (json_object_set_new(message, "version", json_integer(CONTROL_VERSION)) != 0)
        return error_out_of_memory();
    char *text = json_dumps(message, JSON_COMPACT);
    if (!text)
        return error_out_of_memory();
    size_t size = strlen(text);
    tapvm_error *error = NULL;
    if (size > limit)
        error =
            tapvm_error_new(TAPVM_ERROR_LIMIT,
                            "a control message of %zu bytes is over the limit of %zu", size, limit);
    else if (send(socket, text, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        error = error_from_errno("cannot send on the control channel");
    free(text);
    return error;
}

tapvm_error *control_decode(const void *bytes, size_t size, json_t **message)
{
    json_error_t fault;
    json_t *decoded = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &fault);
    json_int_t version = json_integer_value(json_object_get(decoded, "version"));
    *message = version == CONTROL_VERSION ? decoded : NULL;
    if (*message)
        return NULL;
    if (!decoded)
        return tapvm_error_new(TAPVM_ERROR_MALFORMED, "a control message is not JSON, at byte %d",
                               fault.position);
    json_decref(decoded);
    if (version == 0)
        return tapvm_error_new(TAPVM_ERROR_MALFORMED, "a control message has no version");
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                           "control protocol version %lld met version %d; use a tapstat and a "
                           "tapvm of the same release",
                           version, CONTROL_VERSION);
}

tapvm_error *control_receive(int socket, size_t limit, json_t **message)
{
    *message = NULL;
    char *bytes = malloc(limit);
    if (!bytes)
        return error_out_of_memory();
    /* With no room for them, the kernel closes any descriptors that came along. */
    ssize_t size = recv(socket, bytes, limit, MSG_DONTWAIT | MSG_TRUNC);
    /* A peer that closed with our packets unread: its own last words come after this error. */
    if (size < 0 && errno == ECONNRESET)
        size = recv(socket, bytes, limit, MSG_DONTWAIT | MSG_TRUNC);
    tapvm_error *error = NULL;
    if (size == 0)
        error = tapvm_error_new(TAPVM_ERROR_SYSTEM, "the control channel has closed");
    else if (size < 0)
        error = errno == EAGAIN ? NULL : error_from_errno("cannot read the control channel");
    else if ((size_t)size > limit)
        error =
            tapvm_error_new(TAPVM_ERROR_LIMIT,
                            "a control message of %zd bytes is over the limit of %zu", size, limit);
    else
        error = control_decode(bytes, (size_t)size, message);
    free(bytes);
    return error;
}

int control_knock(int door)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return -1;
    union rights rights = {.bytes = {0}};
    rights.header.cmsg_len = CMSG_LEN(sizeof(int));
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&rights.header), &pair[1], sizeof(int));
    struct iovec body = {(void *)KNOCK, sizeof KNOCK};
    struct msghdr packet = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};

    int failure = sendmsg(door, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
    close(pair[1]);
    if (!failure)
        return pair[0];
    close(pair[0]);
    errno = failure;
    return -1;
}

int control_answer(int door)
{
    char text[sizeof KNOCK];
    union rights rights = {.bytes = {0}};
    struct iovec body = {text, sizeof text};
    struct msghdr packet = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    ssize_t size = recvmsg(door, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC | MSG_TRUNC);
    if (size < 0)
        return -1;

    int received[2];
    size_t count = 0;
    if (CMSG_FIRSTHDR(&packet) && rights.header.cmsg_type == SCM_RIGHTS) {
        count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(received, CMSG_DATA(&rights.header), count * sizeof(int));
    }
    if (count == 1 && size == sizeof KNOCK && memcmp(text, KNOCK, sizeof KNOCK) == 0 &&
        control_socket_inode(received[0]))
        return received[0];
    for (size_t i = 0; i < count; i++)
        close(received[i]);

    if (count == 0 && (packet.msg_flags & MSG_CTRUNC)) {
        errno = EMFILE;
        return -1;
    }
    /* An empty packet reads like the end, so ask which it was. */
    struct pollfd state = {.fd = door, .events = POLLRDHUP};
    errno = size == 0 && poll(&state, 1, 0) > 0 ? EPIPE : EPROTO;
    return -1;
}

static int socket_option(int socket, int option)
{
    int value;
    socklen_t size = sizeof value;
    return getsockopt(socket, SOL_SOCKET, option, &value, &size) == 0 ? value : -1;
}

uint64_t control_socket_inode(int descriptor)
{
    struct stat status;
    bool fits = socket_option(descriptor, SO_DOMAIN) == AF_UNIX &&
                socket_option(descriptor, SO_TYPE) == SOCK_SEQPACKET &&
                fstat(descriptor, &status) == 0;
    return fits ? status.st_ino : 0;
}

pid_t control_socket_maker(int socket)
{
    struct ucred maker;
    socklen_t size = sizeof maker;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &maker, &size) == 0 ? maker.pid : 0;
}

bool control_wait(int socket, uint64_t deadline_ns)
{
    struct pollfd state = {.fd = socket, .events = POLLIN};
    for (uint64_t now = now_ns(); now < deadline_ns; now = now_ns()) {
        struct timespec left = timespec_from_ns(deadline_ns - now);
        int ready = ppoll(&state, 1, &left, NULL);
        if (ready >= 0 || errno != EINTR)
            return ready > 0;
    }
    return false;
}
