/* tapstat doctor: what the kernel, the privileges and a target allow, and how to mend the rest. */
#include "bpf/tapstat/kernel/multi_uprobe.h"
#include "bpf/tapstat/os/advice.h"
#include "bpf/tapstat/session/scan.h"
#include "bpf/tapstat/target/process.h"
#include "probes/base/error.h"
#include "probes/command/file_identity.h"
#include "probes/control/pidfd.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define OLDEST_KERNEL "6.1"
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define UPROBE_SEMAPHORES "/sys/bus/event_source/devices/uprobe/format/ref_ctr_offset"
#define DESCRIPTORS_FOR_A_COMMAND 32
#define SUM_BY_OPCODE "{ @[str(arg0)] = sum(arg2) }"

enum verdict {
    VERDICT_OK,
    VERDICT_NOTE,
    VERDICT_FAILED,
};

struct doctor {
    const struct settings *settings;
    bool is_privileged;
    FILE *file;
    size_t failure_count, target_count;
    tapvm_error *error; /* the first in printing */
};

__attribute__((format(printf, 4, 5))) static void say(struct doctor *doctor, const char *check,
                                                      enum verdict verdict, const char *format, ...)
{
    static const char *const words[] = {"ok", "note", "failed"};
    char detail[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    doctor->failure_count += verdict == VERDICT_FAILED;
    if (doctor->error)
        return;
    json_t *line = json_pack("{ss ss so sI}", "check", check, "status", words[verdict], "detail",
                             output_json_text(detail), "unix_ns", (json_int_t)unix_now_ns());
    if (doctor->settings->format == FORMAT_JSON || !line) {
        doctor->error = output_json_line(doctor->file, line);
        return;
    }
    fprintf(doctor->file, "%-7s %-11s %s\n", words[verdict], check,
            json_string_value(json_object_get(line, "detail")));
    json_decref(line);
}

/* Reports and frees an error. True if there was none. */
static bool passes(struct doctor *doctor, const char *check, tapvm_error *error)
{
    if (!error)
        return true;
    error = advise_on_limits(error);
    say(doctor, check, VERDICT_FAILED, "%s", tapvm_error_message(error));
    tapvm_error_free(error);
    return false;
}

static void check_file(struct doctor *doctor, const char *check, const char *path, const char *good,
                       const char *option)
{
    if (access(path, F_OK) == 0)
        say(doctor, check, VERDICT_OK, "%s", good);
    else
        say(doctor, check, VERDICT_FAILED, "%s is missing: mount /sys, or use a kernel with %s",
            path, option);
}

static void check_libbpf(struct doctor *doctor, const char *kernel_release)
{
    struct libbpf_release libbpf = multi_uprobe_libbpf();
    if (multi_uprobe_loses_threads(kernel_release))
        say(doctor, "libbpf", VERDICT_NOTE,
            "on an unpatched Linux 6.6 to 6.9, libbpf %u.%u.%u delivers only the main thread's "
            "hits "
            "under -p. tapstat works around that; other tracers need libbpf 1.3.2, 1.4.5 or later",
            libbpf.major, libbpf.minor, libbpf.patch);
    else
        say(doctor, "libbpf", VERDICT_OK, "libbpf %u.%u", libbpf.major, libbpf.minor);
}

static void check_kernel(struct doctor *doctor)
{
    struct utsname system;
    uname(&system);
    if (strverscmp(system.release, OLDEST_KERNEL) >= 0)
        say(doctor, "kernel", VERDICT_OK, "Linux %s", system.release);
    else
        say(doctor, "kernel", VERDICT_NOTE, "Linux %s; tapstat is written for %s and later",
            system.release, OLDEST_KERNEL);
    check_file(doctor, "btf", KERNEL_BTF, "the kernel describes its own types",
               "CONFIG_DEBUG_INFO_BTF");
    check_file(doctor, "uprobes", UPROBE_SEMAPHORES, "the kernel switches USDT semaphores",
               "CONFIG_UPROBE_EVENTS");
    check_libbpf(doctor, system.release);
}

static void check_privileges(struct doctor *doctor)
{
    if (!passes(doctor, "privileges", proc_check_privileges())) {
        say(doctor, "privileges", VERDICT_NOTE,
            "CAP_BPF and CAP_PERFMON do not suffice: uprobes need CAP_SYS_ADMIN, and the control "
            "channel CAP_SYS_PTRACE");
        return;
    }
    doctor->is_privileged = true;
    say(doctor, "privileges", VERDICT_OK, "CAP_SYS_ADMIN and CAP_SYS_PTRACE");
    if (!passes(doctor, "limits", programs_check_descriptors(DESCRIPTORS_FOR_A_COMMAND)))
        return;
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_KPROBE, NULL) == 1 &&
        libbpf_probe_bpf_map_type(BPF_MAP_TYPE_RINGBUF, NULL) == 1)
        say(doctor, "bpf", VERDICT_OK, "the kernel loads tracing programs and ring buffers");
    else
        say(doctor, "bpf", VERDICT_FAILED,
            "the kernel refuses a trial program; in a container, leave out the user namespace and "
            "the seccomp filter (--privileged)");
}

static bool check_namespace(struct doctor *doctor)
{
    if (!passes(doctor, "namespace", proc_check_mount()))
        return false;
    if (proc_own_pid_namespace() == INITIAL_PID_NAMESPACE)
        say(doctor, "namespace", VERDICT_OK, "the host's: every container is in sight");
    else
        say(doctor, "namespace", VERDICT_NOTE,
            "only VMs inside this PID namespace are in sight; for others use the host's "
            "(--pid=host)");
    return true;
}

static bool lead_to_one_file(const char *left_path, const char *right_path)
{
    struct file_identity left;
    return identify_path(left_path, &left) && is_file_at(&left, right_path);
}

/*
 * With -p, bpftrace 0.17 opens each mapped file by its path under the target's root. Where that
 * no longer leads to the VM's file, it must be given the file, and then attaches to all its users.
 */
static void suggest_bpftrace(struct doctor *doctor, const struct process *process)
{
    pid_t pid = process->pid;
    const char *path = process->location.path;
    char program[32], by_path[PATH_MAX + 32];
    snprintf(program, sizeof program, "/proc/%d/exe", pid);
    snprintf(by_path, sizeof by_path, "/proc/%d/root%s", pid, path);
    /* Without root, map_files cannot be followed. */
    char program_path[PATH_MAX] = "";
    bool is_program =
        readlink(program, program_path, sizeof program_path - 1) > 0 && !strcmp(program_path, path);
    bool is_in_place = lead_to_one_file(is_program ? program : process->location.file, by_path) ||
                       (geteuid() != 0 && !is_program && access(by_path, F_OK) == 0);
    if (is_in_place) {
        say(doctor, "bpftrace", VERDICT_OK,
            "bpftrace -p %d -e 'usdt::tapvm:instruction__count " SUM_BY_OPCODE "'", pid);
        return;
    }
    say(doctor, "file", VERDICT_NOTE,
        "it has been replaced or removed; bpftrace can only attach to all of its processes");
    /* bpftrace's `pid` is the host's, which cannot be known from inside a container. */
    char only_this[32] = "";
    if (proc_own_pid_namespace() == INITIAL_PID_NAMESPACE)
        snprintf(only_this, sizeof only_this, "/pid == %d/ ", pid);
    say(doctor, "bpftrace", VERDICT_OK,
        "bpftrace -e 'usdt:%s:tapvm:instruction__count %s" SUM_BY_OPCODE "'",
        is_program ? program : process->location.file, only_this);
}

static void list_offers(struct doctor *doctor, const json_t *description)
{
    struct language_offers languages[MAX_LANGUAGES];
    size_t count = language_offers_read(description, languages);
    for (const struct language_offers *at = languages; at < languages + count; at++) {
        char offered[256] = "", lacked[256] = "";
        for (enum offer offer = 0; offer < OFFER_COUNT; offer++) {
            char *list = at->offers & 1U << offer ? offered : lacked;
            snprintf(list + strlen(list), sizeof lacked - strlen(list), "%s%s", *list ? ", " : "",
                     offer_name(offer));
        }
        say(doctor, "language", VERDICT_OK, "%s offers %s", at->name,
            *offered ? offered : "nothing");
        if (*lacked)
            say(doctor, "language", VERDICT_NOTE, "%s lacks %s", at->name, lacked);
    }
}

/* Takes over the process. */
static void check_target(struct doctor *doctor, struct process *process)
{
    pid_t pid = process->pid;
    say(doctor, "target", VERDICT_OK, "process %d has its VM in %s", pid, process->location.path);
    json_t *reply = NULL;
    tapvm_error *error = process_check_version(process);
    if (!error)
        error = process_call(process, "describe", NULL, &reply);
    if (passes(doctor, "control", error)) {
        const char *release = json_string_value(json_object_get(reply, "release"));
        say(doctor, "control", VERDICT_OK, "tapvm %.40s answers, and is %s",
            release ? release : "?",
            json_is_true(json_object_get(reply, "counting")) ? "counting" : "not counting");
        list_offers(doctor, reply);
    }
    json_decref(reply);
    suggest_bpftrace(doctor, process);
    process_free(process);
}

static void check_pids(struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->settings->pids.count; i++) {
        struct process *process;
        if (passes(doctor, "target", process_open(doctor->settings->pids.items[i], &process)))
            check_target(doctor, process);
    }
}

static tapvm_error *check_if_in_scope(void *context, struct process *process)
{
    struct doctor *doctor = context;
    const struct settings *settings = doctor->settings;
    bool is_target = settings->binary ? scan_is_of_file(process, settings->binary)
                                      : settings->all || settings->cgroups.count > 0;
    doctor->target_count += is_target;
    if (is_target)
        check_target(doctor, process);
    else
        process_free(process);
    return NULL;
}

/* A seccomp filter may let memory be read, and still keep the control channel shut. */
static tapvm_error *try_taking_a_descriptor(void)
{
    int self = sys_pidfd_open(getpid());
    int copy = self < 0 ? -1 : sys_pidfd_getfd(self, self);
    tapvm_error *error = copy < 0 ? error_from_errno("cannot use pidfd_getfd") : NULL;
    if (copy >= 0)
        close(copy);
    if (self >= 0)
        close(self);
    return advise_on_ptrace(error);
}

static void check_scan(struct doctor *doctor)
{
    struct scan scan = {0};
    struct scan_visitor visitor = {.visit = check_if_in_scope, .context = doctor};
    bool is_whole = passes(doctor, "scan", scan_run(&scan, doctor->settings, &visitor)) &&
                    passes(doctor, "ptrace", try_taking_a_descriptor());
    for (enum skip_reason reason = 0; reason < SKIP_REASON_COUNT; reason++) {
        tapvm_error *gap = advise_on_limits(scan_describe(&scan, reason));
        /* Without privileges, that is the one failure to mend. */
        if (gap)
            say(doctor, reason == SKIP_DENIED ? "ptrace" : "scan",
                doctor->is_privileged ? VERDICT_FAILED : VERDICT_NOTE, "%s",
                tapvm_error_message(gap));
        is_whole &= !gap;
        tapvm_error_free(gap);
    }
    scan_free(&scan);
    if (is_whole && doctor->is_privileged)
        say(doctor, "ptrace", VERDICT_OK, "nothing keeps tapstat from reading processes");
    const struct settings *settings = doctor->settings;
    if (doctor->target_count == 0 && (settings->all || settings->binary || settings->cgroups.count))
        say(doctor, "target", VERDICT_NOTE, "no VM was found in that scope");
}

static tapvm_error *run(const struct settings *settings, void *state, struct output *output)
{
    (void)state;
    struct doctor doctor = {.settings = settings, .file = output_file(output)};
    check_kernel(&doctor);
    check_privileges(&doctor);
    bool can_see = check_namespace(&doctor);
    if (can_see && settings->pids.count > 0)
        check_pids(&doctor);
    else if (can_see)
        check_scan(&doctor);
    if (doctor.error || doctor.failure_count == 0)
        return doctor.error;
    /* Failed checks are a whole report too. A write error shows at the next flush. */
    tapvm_error_free(output_release(output));
    return tapvm_error_new(TAPVM_ERROR_SYSTEM, "%zu of the checks failed", doctor.failure_count);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "what this kernel, these privileges and a target allow",
    .examples = "  tapstat doctor\n"
                "  tapstat doctor -p 4242\n",
    .takes = TAKES_RUNNING | TAKES_FORMAT,
    .run = run,
};
