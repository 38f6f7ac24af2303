/* tapstat hostcalls: how often WASI and an embedder's functions return, how, and how soon. */
#include "bpf/tapstat/commands/calls/calls_common.h"

static tapvm_error *start(struct session *session, void *state)
{
    struct timing *timing = state;
    timing->style.is_host = true;
    return timing_start(session, timing);
}

static const struct session_hooks hooks = {
    .start = start,
    .collect = timing_collect,
    .report = timing_report,
    .finish = timing_finish,
};

const struct command hostcalls_command = {
    .name = "hostcalls",
    .summary = "calls, errors and a latency histogram for each WASI or host function",
    .examples = "  tapstat hostcalls -p 4242 -d 10s\n"
                "  tapstat hostcalls -p 4242 --filter '~poll_oneoff' --min 10ms\n"
                "  tapstat hostcalls --by caller -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT,
    .options = timing_options,
    .state_size = sizeof(struct timing),
    .hooks = &hooks,
};
