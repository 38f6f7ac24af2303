/* tapstat perf-map: has running VMs name their compiled code for perf and bpftrace. */
#include "bpf/tapstat/session/session.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <stdlib.h>
#include <string.h>

struct perf_map {
    size_t failures;
};

/* The map outlasts the session, so there is nothing to wait for but processes yet to start. */
static tapvm_error *start(struct session *session, void *state)
{
    (void)state;
    session->is_stopping = !session->settings->launch && !session->settings->duration_ns;
    return NULL;
}

static tapvm_error *write_path(const struct session *session, pid_t pid, const char *path)
{
    FILE *file = output_file(session->output);
    if (session->settings->format == FORMAT_JSON)
        return output_json_line(file,
                                json_pack("{si so sI}", "pid", pid, "path", output_json_text(path),
                                          "unix_ns", (json_int_t)unix_now_ns()));
    char *printable = text_printable(path, strlen(path));
    if (!printable)
        return error_out_of_memory();
    fprintf(file, "process %d names its compiled code in %s\n", pid, printable);
    free(printable);
    return NULL;
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    json_t *reply = NULL;
    tapvm_error *error = process_call(process, "perf_map", NULL, &reply);
    if (!error) {
        session->has_observed = true;
        const char *path = json_string_value(json_object_get(reply, "path"));
        error = write_path(session, process->pid, path ? path : "");
        json_decref(reply);
        return error ? error : output_flush(session->output);
    }
    error = error_prefix(error, "process %d has no perf map", process->pid);
    if (session->settings->pid)
        return error;
    ((struct perf_map *)state)->failures++;
    warn_of(error);
    return NULL;
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    (void)session, (void)window;
    size_t failures = ((const struct perf_map *)state)->failures;
    if (failures == 0)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_SYSTEM, "it failed in %zu of the processes", failures);
}

const struct command perf_map_command = {
    .name = "perf-map",
    .summary = "where a VM names its compiled code for perf, once it is told to",
    .examples = "  tapstat perf-map -p 4242 && perf record -g -p 4242\n"
                "  tapstat perf-map --all\n",
    .takes = TAKES_ANY_SCOPE | TAKES_DURATION | TAKES_FORMAT,
    .needs = OFFER_BIT(machine_code),
    .state_size = sizeof(struct perf_map),
    .start = start,
    .arrive = arrive,
    .report = report,
};
