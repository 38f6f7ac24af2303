/* tapstat select: holds a selection for another tracer, such as bpftrace, while that runs. */
#include "bpf/tapstat/session/session.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/command/message.h"

#include <inttypes.h>
#include <stdlib.h>

/* What a VM gives its first selection, and so what a VM that starts later is likely to. */
#define FIRST_MASK 1

struct select {
    struct filter *opcodes;
    uint64_t mask; /* as the command gets it */
};

static tapvm_error *export_mask(const char *variable, uint64_t mask)
{
    char text[QUANTITY_TEXT_SIZE];
    snprintf(text, sizeof text, "%" PRId64, (int64_t)mask);
    return setenv(variable, text, 1) == 0 ? NULL : error_out_of_memory();
}

/* The VM instruments only for the probes that the command goes on to attach. */
static tapvm_error *start(struct session *session, void *state)
{
    const struct select *select = state;
    tapvm_error *error = export_mask("TAPVM_SELECTION", FIRST_MASK);
    return error ? error
                 : held_selection_request(session, NULL, SELECT_INSTRUCTIONS | SELECT_CALLS,
                                          select->opcodes);
}

/* The session starts the command once the VMs that are there have arrived. */
static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    struct select *select = state;
    uint64_t mask = process->selection_mask;
    if (!select->mask)
        select->mask = session->child.pid ? FIRST_MASK : mask;
    if (mask && mask != select->mask)
        message("warning: another tracer holds a selection too, so the mask is %" PRId64
                " in process %d, and TAPVM_SELECTION is %" PRId64,
                (int64_t)mask, process->pid, (int64_t)select->mask);
    if (session->child.pid || !mask)
        return NULL;
    char variable[32];
    snprintf(variable, sizeof variable, "TAPVM_SELECTION_%d", process->pid);
    tapvm_error *error = export_mask(variable, mask);
    return error ? error : export_mask("TAPVM_SELECTION", select->mask);
}

static const struct command_option options[] = {
    {"--opcode", "FILTER", "only these opcodes: store,=call", INTO(option_filter, select, opcodes)},
    {0},
};

const struct command select_command = {
    .name = "select",
    .summary = "only the chosen functions to another tracer, such as bpftrace",
    .examples = "  tapstat select -p 4242 --filter parse_request -- sh -c \\\n"
                "    'exec bpftrace -p 4242 scripts/bpftrace/latency.bt $TAPVM_SELECTION'\n",
    .takes =
        TAKES_PID | TAKES_CGROUP | TAKES_COMPANION | TAKES_FILTERS | TAKES_DURATION | TAKES_SYMBOLS,
    .options = options,
    .state_size = sizeof(struct select),
    .start = start,
    .arrive = arrive,
};
