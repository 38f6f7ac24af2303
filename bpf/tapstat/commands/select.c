/* tapstat select: holds a selection for another tracer, such as bpftrace, while that runs. */
#include "bpf/tapstat/options.h"
#include "bpf/tapstat/session.h"
#include "probes/support/error.h"
#include "probes/support/quantity.h"

#include <inttypes.h>
#include <stdlib.h>

struct select {
    struct filter *opcodes;
};

/* The VM instruments only for the probes that the command goes on to attach. */
static tapvm_error *start(struct session *session, void *state)
{
    const struct select *select = state;
    return selection_request(session, NULL, SELECT_INSTRUCTIONS | SELECT_CALLS, select->opcodes);
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    (void)state;
    char mask[QUANTITY_TEXT_SIZE];
    snprintf(mask, sizeof mask, "%" PRId64, (int64_t)process->selection_mask);
    if (setenv("TAPVM_SELECTION", mask, 1) != 0)
        return error_out_of_memory();
    return child_start(&session->child, &session->loop, session->settings->companion);
}

static const struct command_option options[] = {
    {"opcode", 0, "FILTER", "only these opcodes: store,=call", option_filter,
     offsetof(struct select, opcodes)},
    {0},
};

static const struct session_hooks hooks = {
    .start = start,
    .arrive = arrive,
};

const struct command select_command = {
    .name = "select",
    .summary = "only the chosen functions to another tracer, such as bpftrace",
    .examples = "  tapstat select -p 4242 --filter parse_request -- sh -c \\\n"
                "    'exec bpftrace -p 4242 scripts/bpftrace/latency.bt $TAPVM_SELECTION'\n",
    .takes = TAKES_PID | TAKES_COMPANION | TAKES_FILTERS | TAKES_DURATION,
    .options = options,
    .state_size = sizeof(struct select),
    .hooks = &hooks,
};
