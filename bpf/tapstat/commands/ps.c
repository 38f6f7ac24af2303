/* tapstat ps: the VMs on this host. It loads no eBPF program, and switches nothing on. */
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/scan.h"
#include "bpf/tapstat/target/process.h"
#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#define MAX_LISTED_MODULES 100
#define MAX_SHOWN_MODULES 3
#define MAX_SHOWN_MODULES_BYTES 120
#define MODULES_COLUMNS 24

/* Of a string in a VM's reply; empty for anything else. */
static json_t *printable_member(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return output_json_text(text ? text : "");
}

/* NULL, with a warning unless the process has exited, if it does not answer. */
static json_t *ask(struct process *process, const char *request, json_t *arguments)
{
    json_t *reply = NULL;
    tapvm_error *error = process_call(process, request, arguments, &reply);
    if (error && !proc_is_gone(process->pid))
        warn_of(error_prefix(error, "cannot ask process %d for its modules", process->pid));
    else
        tapvm_error_free(error);
    return reply;
}

static json_t *ask_module_names(struct process *process)
{
    json_t *reply = ask(process, "modules", json_pack("{si}", "limit", MAX_LISTED_MODULES));
    const json_t *modules = json_object_get(reply, "modules");
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(modules) && i < MAX_LISTED_MODULES; i++)
        json_array_append_new(names, printable_member(json_array_get(modules, i), "name"));
    json_decref(reply);
    return names;
}

static const char *ask_state(struct process *process, const struct proc_status *status,
                             json_t **description)
{
    if (process->location.anchor.version != CONTROL_VERSION)
        return "incompatible";
    if (status->is_stopped)
        return "stopped";
    if (process->location.anchor.descriptor < 0)
        return "no-engine";
    *description = ask(process, "describe", NULL);
    if (!*description)
        return "no-answer";
    return json_is_true(json_object_get(*description, "counting")) ? "counting" : "running";
}

static json_t *describe(struct process *process, const struct proc_status *status)
{
    json_t *description = NULL;
    const char *state = ask_state(process, status, &description);
    json_t *row =
        json_pack("{si si sI ss so so so sI}", "pid", process->pid, "namespace_pid",
                  status->own_pid, "uid", (json_int_t)status->user, "state", state, "release",
                  printable_member(description, "release"), "modules",
                  description ? ask_module_names(process) : json_array(), "file",
                  output_json_text(process->location.path), "unix_ns", (json_int_t)unix_now_ns());
    json_decref(description);
    return row;
}

static size_t print_modules(const json_t *modules, FILE *file)
{
    size_t count = json_array_size(modules);
    size_t width = count == 0 ? (size_t)fprintf(file, "-") : 0;
    for (size_t i = 0; i < count && i < MAX_SHOWN_MODULES; i++) {
        const char *name = json_string_value(json_array_get(modules, i));
        size_t size = text_fitting_size(name, MAX_SHOWN_MODULES_BYTES);
        fprintf(file, "%s%.*s%s", i > 0 ? "," : "", (int)size, name, name[size] ? "..." : "");
        width += (i > 0) + text_width(name);
    }
    if (count > MAX_SHOWN_MODULES)
        width += (size_t)fprintf(file, ",...");
    return width;
}

#define LEADING_COLUMNS "%8s %8s %-10s %-12s "

static void print_row(const json_t *row, FILE *file)
{
    char pid[24], own_pid[24], uid[24];
    json_int_t user = json_integer_value(json_object_get(row, "uid"));
    snprintf(pid, sizeof pid, "%lld", json_integer_value(json_object_get(row, "pid")));
    snprintf(own_pid, sizeof own_pid, "%lld",
             json_integer_value(json_object_get(row, "namespace_pid")));
    snprintf(uid, sizeof uid, "%lld", user);
    const struct passwd *account = getpwuid((uid_t)user);
    fprintf(file, LEADING_COLUMNS, pid, strcmp(pid, own_pid) == 0 ? "-" : own_pid,
            account ? account->pw_name : uid, json_string_value(json_object_get(row, "state")));
    size_t width = print_modules(json_object_get(row, "modules"), file);
    fprintf(file, "%*s %s\n", width < MODULES_COLUMNS ? (int)(MODULES_COLUMNS - width) : 0, "",
            json_string_value(json_object_get(row, "file")));
}

struct ps {
    const struct settings *settings;
    FILE *file;
    struct scan scan;
};

/* Takes over the process. */
static tapvm_error *show(void *context, struct process *process)
{
    struct ps *ps = context;
    pid_t pid = process->pid;
    struct proc_status status;
    bool is_shown = !ps->settings->binary || scan_is_of_file(process, ps->settings->binary);
    if (is_shown && !proc_status_read(pid, &status)) {
        scan_skip(&ps->scan, pid, error_from_errno("cannot read the status of process %d", pid));
        is_shown = false;
    }
    json_t *row = is_shown ? describe(process, &status) : NULL;
    process_free(process);
    if (!is_shown)
        return NULL;
    if (ps->settings->format == FORMAT_JSON || !row)
        return output_json_line(ps->file, row);
    print_row(row, ps->file);
    json_decref(row);
    return NULL;
}

/* One that cannot be shown does not hide the others. */
static tapvm_error *show_pids(struct ps *ps)
{
    tapvm_error *last = NULL;
    for (size_t i = 0; i < ps->settings->pids.count; i++) {
        struct process *process;
        tapvm_error *error = process_open(ps->settings->pids.items[i], &process);
        if (!error)
            error = show(ps, process);
        if (error && last)
            show_failure(last);
        last = error ? error : last;
    }
    return last;
}

static tapvm_error *show_scanned(struct ps *ps)
{
    tapvm_error *error =
        scan_run(&ps->scan, ps->settings, &(struct scan_visitor){.visit = show, .context = ps});
    if (!error && geteuid() != 0)
        message("without root, only this user's VMs are listed");
    return error;
}

static tapvm_error *run(const struct settings *settings, void *state, struct output *output)
{
    (void)state;
    tapvm_error *error = proc_check_mount();
    if (error)
        return error;
    if (settings->binary && access(settings->binary, F_OK) != 0)
        return error_from_errno("cannot open %s", settings->binary);
    struct ps ps = {.settings = settings, .file = output_file(output)};
    if (settings->format == FORMAT_TEXT)
        fprintf(ps.file, LEADING_COLUMNS "%-*s FILE\n", "PID", "NSPID", "USER", "STATE",
                MODULES_COLUMNS, "MODULES");
    error = settings->pids.count > 0 ? show_pids(&ps) : show_scanned(&ps);
    /* A list that tapstat's own limits have cut short is no answer. */
    if (!error)
        error = scan_describe(&ps.scan, SKIP_NO_RESOURCES);
    ps.scan.skipped[SKIP_NO_RESOURCES].has_warned = true;
    scan_warn(&ps.scan);
    scan_free(&ps.scan);
    return error;
}

const struct command ps_command = {
    .name = "ps",
    .summary = "the VMs on this host, containers and embedders included",
    .examples = "  tapstat ps\n"
                "  tapstat ps --cgroup /system.slice/shop.service\n"
                "  tapstat ps --format json | jq .pid\n",
    .takes = TAKES_RUNNING | TAKES_FORMAT,
    .run = run,
};
