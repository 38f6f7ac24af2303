/* tapstat calls: how often guest functions return, and how long they take. */
#include "bpf/tapstat/commands/calls/calls_common.h"
#include "bpf/tapstat/os/message.h"

static tapvm_error *start(struct session *session, void *state)
{
    struct timing *timing = state;
    if (timing->style.by.caller)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "only hostcalls has --by caller; `tapstat profile` shows callers");
    tapvm_error *error = timing_start(session, timing);
    if (!error && !session->settings->filter)
        message("without --filter, every call costs about a microsecond while it is timed, which "
                "can slow the guest many times over; `tapstat top` counts calls cheaply");
    return error;
}

static const struct session_hooks hooks = {
    .start = start,
    .collect = timing_collect,
    .report = timing_report,
    .finish = timing_finish,
};

const struct command calls_command = {
    .name = "calls",
    .summary = "calls, errors and a latency histogram for each function",
    .examples = "  tapstat calls -p 4242 --filter handle_request,render -d 10s\n"
                "  tapstat calls -p 4242 --filter handle_request --min 50ms\n"
                "  tapstat calls --top 10 -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT,
    .options = timing_options,
    .state_size = sizeof(struct timing),
    .hooks = &hooks,
};
