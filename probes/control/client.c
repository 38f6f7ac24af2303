/* Opens a session with a VM, and makes requests on it. */
#include "probes/control/client.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/control/packet.h"
#include "probes/control/pidfd.h"

#include <stdlib.h>
#include <unistd.h>

static tapvm_error *take_door(pid_t pid, const struct control_anchor *anchor, int *door)
{
    int process = sys_pidfd_open(pid);
    if (process < 0)
        return error_from_errno("cannot open process %d", pid);
    *door = sys_pidfd_getfd(process, anchor->descriptor);
    tapvm_error *error = NULL;
    if (*door < 0) {
        error = error_from_errno("cannot take the control socket of process %d", pid);
    } else if (control_socket_inode(*door) != anchor->inode || control_socket_maker(*door) != pid) {
        /* Else a false anchor could have root write to some service that the target talks to. */
        error =
            tapvm_error_new(TAPVM_ERROR_SYSTEM, "process %d has closed its control socket", pid);
        close(*door);
    }
    close(process);
    return error;
}

tapvm_error *control_connect(pid_t pid, struct control_client *client)
{
    *client = (struct control_client){.socket = -1};
    struct control_location location;
    tapvm_error *error = control_locate(pid, &location);
    if (error)
        return error;
    if (location.anchor.descriptor < 0 || !location.anchor.inode)
        return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                               "process %d holds tapvm, but has not started an engine", pid);
    int door = -1;
    error = take_door(pid, &location.anchor, &door);
    if (error)
        return error;
    client->socket = control_knock(door);
    if (client->socket < 0)
        error = error_from_errno("cannot open a control session with process %d", pid);
    close(door);
    return error;
}

static tapvm_error *refusal(const json_t *reason)
{
    char *text = text_printable(json_string_value(reason), json_string_length(reason));
    if (!text)
        return error_out_of_memory();
    tapvm_error *error = tapvm_error_new(TAPVM_ERROR_USAGE, "the VM refused: %s", text);
    free(text);
    return error;
}

/* A reply without a serial is about the session, or about a request that could not be read. */
static tapvm_error *await_reply(struct control_client *client, uint64_t limit_ns, json_t **reply)
{
    uint64_t deadline_ns = now_ns() + limit_ns;
    while (control_wait(client->socket, deadline_ns)) {
        tapvm_error *error = control_receive(client->socket, CONTROL_MAX_REPLY_BYTES, reply);
        if (error)
            return error;
        const json_t *serial = json_object_get(*reply, "serial");
        if (*reply && (!serial || json_integer_value(serial) == client->serial))
            return NULL;
        json_decref(*reply);
        *reply = NULL;
    }
    return tapvm_error_new(TAPVM_ERROR_LIMIT, "the VM did not answer in %.1f s; is it stopped?",
                           (double)limit_ns / NS_PER_S);
}

tapvm_error *control_call(struct control_client *client, const char *request, json_t *arguments,
                          uint64_t limit_ns, json_t **reply)
{
    json_t *message = json_pack("{ss sI}", "request", request, "serial", ++client->serial);
    bool made = message && (!arguments || json_object_update_missing(message, arguments) == 0);
    tapvm_error *error = made ? control_send(client->socket, message, CONTROL_MAX_REQUEST_BYTES)
                              : error_out_of_memory();
    json_decref(message);
    json_decref(arguments);

    json_t *answer = NULL;
    if (error) /* A VM that ends a session may have said why. */
        tapvm_error_free(control_receive(client->socket, CONTROL_MAX_REPLY_BYTES, &answer));
    else
        error = await_reply(client, limit_ns, &answer);
    const json_t *reason = json_object_get(answer, "error");
    if (json_is_string(reason)) {
        tapvm_error_free(error);
        error = refusal(reason);
    }
    if (reply)
        *reply = error ? NULL : json_incref(answer);
    json_decref(answer);
    return error;
}
