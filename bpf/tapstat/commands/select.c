/* tapstat select: holds a selection for another tracer, such as bpftrace, while that runs. */
#include "bpf/tapstat/session/session.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/command/message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What a VM gives its first selection, and so what a VM that starts later is likely to. */
#define FIRST_MASK 1

struct select {
    struct filter *opcodes;
    uint64_t mask;   /* as the command gets it */
    char **bpftrace; /* the command with what tapstat adds, which is these two */
    char pid_text[QUANTITY_TEXT_SIZE], mask_text[QUANTITY_TEXT_SIZE];
};

static tapvm_error *export_mask(const char *variable, uint64_t mask)
{
    char text[QUANTITY_TEXT_SIZE];
    snprintf(text, sizeof text, "%" PRId64, (int64_t)mask);
    return setenv(variable, text, 1) == 0 ? NULL : error_out_of_memory();
}

/* One that names its own target is left as it is. */
static bool is_plain_bpftrace(char **command)
{
    for (char **word = command + 1; *word; word++)
        if (strncmp(*word, "-p", 2) == 0 || strncmp(*word, "-c", 2) == 0)
            return false;
    const char *slash = strrchr(command[0], '/');
    return strcmp(slash ? slash + 1 : command[0], "bpftrace") == 0;
}

static bool is_script(const char *word)
{
    const char *dot = strrchr(word, '.');
    return dot && strcmp(dot, ".bt") == 0;
}

/* Adds `-p PID`, and the mask after the script's file, or else at the end. */
static tapvm_error *complete_bpftrace(struct settings *settings, struct select *select)
{
    char **given = settings->companion;
    if (select->bpftrace || !is_plain_bpftrace(given))
        return NULL;
    size_t count = 1;
    while (given[count])
        count++;
    char **next = select->bpftrace = calloc(count + 5, sizeof *next);
    if (!next)
        return error_out_of_memory();
    snprintf(select->pid_text, sizeof select->pid_text, "%d", settings->pid);
    snprintf(select->mask_text, sizeof select->mask_text, "%" PRId64, (int64_t)select->mask);
    *next++ = *given++;
    *next++ = "-p";
    *next++ = select->pid_text;
    while (*given && !is_script(next[-1]))
        *next++ = *given++;
    /* The highest bit makes it look like an option. */
    if (*select->mask_text == '-')
        *next++ = "--";
    *next++ = select->mask_text;
    while (*given)
        *next++ = *given++;
    settings->companion = select->bpftrace;
    return NULL;
}

/* The VM instruments only for the probes that the command goes on to attach. */
static tapvm_error *start(struct session *session, void *state)
{
    const struct select *select = state;
    tapvm_error *error = export_mask("TAPVM_SELECTION", FIRST_MASK);
    return error ? error
                 : held_selection_request(session, NULL,
                                          SELECT_INSTRUCTIONS | SELECT_CALLS | SELECT_VALUES,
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
    if (!error && session->settings->pid)
        error = complete_bpftrace(session->settings, select);
    return error ? error : export_mask("TAPVM_SELECTION", select->mask);
}

static void finish(void *state)
{
    free(((struct select *)state)->bpftrace);
}

static const struct command_option options[] = {
    {"--opcode", "FILTER", "only these opcodes: store,=call", INTO(option_filter, select, opcodes)},
    {0},
};

const struct command select_command = {
    .name = "select",
    .summary = "only the chosen functions to another tracer, such as bpftrace",
    .examples =
        "  tapstat select -p 4242 --filter parse -- bpftrace scripts/bpftrace/latency.bt\n"
        "  tapstat select -p 4242 --filter parse -- bpftrace -e \\\n"
        "    'usdt::tapvm:selected__function__arguments { @[str(arg2 + arg3)] = count() }'\n",
    .takes =
        TAKES_PID | TAKES_CGROUP | TAKES_COMPANION | TAKES_FILTERS | TAKES_DURATION | TAKES_SYMBOLS,
    .options = options,
    .state_size = sizeof(struct select),
    .start = start,
    .arrive = arrive,
    .finish = finish,
};
