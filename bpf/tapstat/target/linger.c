#include "bpf/tapstat/target/linger.h"

#include "probes/control/packet.h"

#include <errno.h>
#include <unistd.h>

void linger_close(struct linger_session *linger)
{
    if (!linger->is_open)
        return;
    loop_unwatch(linger->process->loop, linger->door.socket);
    close(linger->door.socket);
    linger->is_open = false;
}

static tapvm_error *answer_knock(void *context)
{
    struct linger_session *linger = context;
    int hold = control_answer(linger->door.socket);
    if (hold < 0) {
        if (errno != EAGAIN && errno != EPROTO)
            linger_close(linger);
        return NULL;
    }
    tapvm_error *error = linger->on_knock.ready(linger->on_knock.context);
    close(hold);
    return error;
}

tapvm_error *linger_open(struct linger_session *linger, struct process *process,
                         struct watch on_knock)
{
    *linger = (struct linger_session){.waits_for_memories = linger->waits_for_memories,
                                      .process = process,
                                      .door_watch = {answer_knock, linger},
                                      .on_knock = on_knock};
    tapvm_error *error = control_connect(process->pid, &linger->door);
    if (error)
        return error;
    linger->is_open = true;
    error = control_call(&linger->door, "linger",
                         json_pack("{sb}", "memories", linger->waits_for_memories), ANSWER_LIMIT_NS,
                         NULL);
    if (!error)
        error = loop_watch(process->loop, linger->door.socket, &linger->door_watch);
    if (error)
        linger_close(linger);
    return error;
}
