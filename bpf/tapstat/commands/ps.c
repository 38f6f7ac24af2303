/* tapstat ps: the VMs on this host. It loads no eBPF program, and switches nothing on. */
#include "bpf/tapstat/os/cgroup_labels.h"
#include "bpf/tapstat/session/command.h"
#include "bpf/tapstat/session/scan.h"
#include "bpf/tapstat/target/target_labels.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#define MAX_LISTED_MODULES 100
#define MAX_SHOWN_MODULES 3
#define MAX_SHOWN_MODULES_BYTES 120
#define MODULES_COLUMNS 24
#define FILE_COLUMNS 20
#define LABELS_COLUMNS 30
#define MAX_COMMAND_BYTES 4096
#define MAX_SHOWN_LABELS 24
/* As the container runtimes show an id. */
#define SHOWN_ID_BYTES 12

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

/* The members "modules", "module_labels" and "labels". */
static json_t *describe_modules(struct process *process, bool answers)
{
    json_t *reply =
        answers ? ask(process, "modules", json_pack("{si}", "limit", MAX_LISTED_MODULES)) : NULL;
    const json_t *modules = json_object_get(reply, "modules");
    json_t *names = json_array(), *each = json_array(), *common = NULL;
    for (size_t i = 0; i < json_array_size(modules) && i < MAX_LISTED_MODULES; i++) {
        const json_t *module = json_array_get(modules, i);
        json_t *labels = target_labels_checked(json_object_get(module, "labels"));
        target_labels_keep_common(&common, labels);
        names = with_item(names, printable_member(module, "name"));
        each = with_item(each, labels);
    }
    json_decref(reply);
    return json_pack("{so so so}", "modules", names, "module_labels", each, "labels",
                     with_members(cgroup_labels_of_process(process->pid), common ?: json_object()));
}

static json_t *read_command(pid_t pid)
{
    char path[32], text[MAX_COMMAND_BYTES + 1];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, MAX_COMMAND_BYTES, file) : 0;
    if (file)
        fclose(file);
    text[size] = '\0';
    json_t *words = json_array();
    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        words = with_item(words, output_json_text(text + at));
    return words;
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
    json_t *row = json_pack("{si si sI ss so}", "pid", process->pid, "namespace_pid",
                            status->own_pid, "uid", (json_int_t)status->user, "state", state,
                            "release", printable_member(description, "release"));
    row = with_members(row, describe_modules(process, description));
    row = with_members(
        row, json_pack("{so sI sI so}", "file", output_json_text(process->location.path), "unix_ns",
                       (json_int_t)unix_now_ns(), "age_ns", (json_int_t)proc_age_ns(process->pid),
                       "command", read_command(process->pid)));
    json_decref(description);
    return row;
}

/* A component's lesser modules have names such as app.wasm/2. */
static bool is_part_of_another(const char *name, const json_t *modules)
{
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *whole = json_string_value(json_array_get(modules, i));
        if (strncmp(name, whole, strlen(whole)) == 0 && name[strlen(whole)] == '/')
            return true;
    }
    return false;
}

static size_t print_modules(const json_t *modules, FILE *file)
{
    size_t count = json_array_size(modules), shown = 0;
    size_t width = count == 0 ? (size_t)fprintf(file, "-") : 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(modules, i));
        if (is_part_of_another(name, modules))
            continue;
        if (shown++ == MAX_SHOWN_MODULES)
            return width + (size_t)fprintf(file, ",...");
        size_t size = text_fitting_size(name, MAX_SHOWN_MODULES_BYTES);
        fprintf(file, "%s%.*s%s", shown > 1 ? "," : "", (int)size, name, name[size] ? "..." : "");
        width += (shown > 1) + text_width(name);
    }
    return width;
}

static void print_age(uint64_t age_ns, FILE *file)
{
    static const struct {
        uint64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    uint64_t seconds = age_ns / NS_PER_S;
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && seconds < 2 * units[i].seconds)
        i++;
    fprintf(file, " %3" PRIu64 "%c", seconds / units[i].seconds, units[i].letter);
}

/* Those that `shown` does not have yet. Returns their width. */
static size_t print_labels(json_t *labels, json_t *shown, FILE *file)
{
    size_t width = 0;
    const char *key;
    json_t *value;
    json_object_foreach(labels, key, value) {
        char pair[MAX_LABEL_KEY_BYTES + MAX_LABEL_BYTES + sizeof "="];
        snprintf(pair, sizeof pair, "%s=%.*s", key,
                 strcmp(key, LABEL_CONTAINER) == 0 ? SHOWN_ID_BYTES : MAX_LABEL_BYTES,
                 json_string_value(value));
        if (json_object_get(shown, pair) || json_object_size(shown) > MAX_SHOWN_LABELS)
            continue;
        fprintf(file, "%c%s", json_object_size(shown) ? ',' : ' ',
                json_object_size(shown) < MAX_SHOWN_LABELS ? pair : "...");
        json_object_set_new(shown, pair, json_true());
        width += 1 + text_width(pair);
    }
    return width;
}

static void print_labels_and_command(const json_t *row, FILE *file)
{
    json_t *shown = json_object();
    size_t width = 0;
    const json_t *each = json_object_get(row, "module_labels");
    for (size_t i = 0; i < json_array_size(each); i++)
        width += print_labels(json_array_get(each, i), shown, file);
    width += print_labels(json_object_get(row, "labels"), shown, file);
    width += json_object_size(shown) ? 0 : (size_t)fprintf(file, " -");
    fprintf(file, "%*s ", width < LABELS_COLUMNS + 1 ? (int)(LABELS_COLUMNS + 1 - width) : 0, "");
    json_decref(shown);
    const json_t *words = json_object_get(row, "command");
    for (size_t i = 0; i < json_array_size(words); i++)
        fprintf(file, "%s%s", i ? " " : "", json_string_value(json_array_get(words, i)));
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
    const char *path = json_string_value(json_object_get(row, "file"));
    fprintf(file, "%*s %-*s", width < MODULES_COLUMNS ? (int)(MODULES_COLUMNS - width) : 0, "",
            text_field_width(path, FILE_COLUMNS), path);
    print_age((uint64_t)json_integer_value(json_object_get(row, "age_ns")), file);
    print_labels_and_command(row, file);
    fputc('\n', file);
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
        fprintf(ps.file, LEADING_COLUMNS "%-*s %-*s  AGE %-*s COMMAND\n", "PID", "NSPID", "USER",
                "STATE", MODULES_COLUMNS, "MODULES", FILE_COLUMNS, "FILE", LABELS_COLUMNS,
                "LABELS");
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
