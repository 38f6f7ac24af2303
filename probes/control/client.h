/* The tracer's end of the control channel. It needs the right to ptrace the target. */
#ifndef PROBES_CONTROL_CLIENT_H
#define PROBES_CONTROL_CLIENT_H

#include "probes/control/protocol.h"

#include <jansson.h>
#include <limits.h>
#include <sys/types.h>
#include <tapvm/base.h>

/* The file, a program or a library, that holds the VM in some process. */
struct control_location {
    char file[80];       /* under /proc/PID/map_files: good across namespaces and after removal */
    char path[PATH_MAX]; /* as the target sees it; not printable as it stands */
    struct control_anchor anchor;
};

/* Reads only the target's memory. The error's kind is TAPVM_ERROR_UNSUPPORTED if it has no VM. */
tapvm_error *control_locate(pid_t pid, struct control_location *location);

/* Closing `socket` ends everything that was asked for on it. */
struct control_client {
    int socket;
    json_int_t serial; /* of the last request, so that a late reply is not taken for the next */
};

/* Does not wait for the VM. Also TAPVM_ERROR_UNSUPPORTED while the process has made no engine. */
tapvm_error *control_connect(pid_t pid, struct control_client *client);

/*
 * Sends a request and waits for its reply. Takes over `arguments`, an object or NULL. The caller
 * releases *reply, and trusts nothing in it; `reply` may be NULL. The error's kind is
 * TAPVM_ERROR_USAGE when the VM refused, TAPVM_ERROR_LIMIT when the time ran out, and
 * TAPVM_ERROR_SYSTEM when the VM has gone.
 */
tapvm_error *control_call(struct control_client *client, const char *request, json_t *arguments,
                          uint64_t limit_ns, json_t **reply);

#endif
