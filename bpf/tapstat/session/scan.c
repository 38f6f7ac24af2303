/* Lists processes, has them looked into, and sorts the failures by reason. */
#include "bpf/tapstat/session/scan.h"

#include "bpf/tapstat/os/advice.h"
#include "bpf/tapstat/os/cgroup.h"
#include "bpf/tapstat/target/process.h"
#include "bpf/tapstat/target/vm_search.h"
#include "probes/base/error.h"
#include "probes/command/file_identity.h"
#include "probes/command/message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

const char *skip_reason_name(enum skip_reason reason)
{
    static const char *const names[SKIP_REASON_COUNT] = {"denied",     "stalled", "no_resources",
                                                         "unreadable", "foreign", "refused"};
    return names[reason];
}

static void count_skip(struct scan *scan, enum skip_reason reason, tapvm_error *cause)
{
    if (scan->skipped[reason].count++ == 0)
        scan->skipped[reason].cause = cause;
    else
        tapvm_error_free(cause);
}

static enum skip_reason reason_of(const tapvm_error *error)
{
    switch (error_errno(error)) {
    case EPERM:
    case EACCES:
        return SKIP_DENIED;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return SKIP_NO_RESOURCES;
    default:
        return SKIP_UNREADABLE;
    }
}

/*
 * Only root expects to see other users' processes. And a host may shield its init even from root,
 * where a ban on ptrace would show in other processes too.
 */
static bool is_rightly_closed(pid_t pid, const tapvm_error *error)
{
    return error_errno(error) == EACCES &&
           (geteuid() != 0 || (pid == 1 && proc_own_pid_namespace() == INITIAL_PID_NAMESPACE));
}

void scan_skip(struct scan *scan, pid_t pid, tapvm_error *error)
{
    if (tapvm_error_kind_of(error) == TAPVM_ERROR_UNSUPPORTED || is_rightly_closed(pid, error) ||
        proc_is_gone(pid))
        tapvm_error_free(error);
    else
        count_skip(scan, reason_of(error), error);
}

static int by_pid(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

static tapvm_error *list_processes(const struct settings *settings, pid_array *pids)
{
    tapvm_error *error = settings->cgroups.count == 0 ? proc_list(pids) : NULL;
    for (size_t i = 0; !error && i < settings->cgroups.count; i++)
        error = cgroup_list(settings->cgroups.items[i], pids);
    ARRAY_SORT(pids, by_pid);
    return error;
}

typedef ARRAY(struct lookup) lookup_array;

static tapvm_error *list_unknown(struct scan *scan, const struct settings *settings,
                                 const struct scan_visitor *visitor, lookup_array *lookups)
{
    pid_array pids = {0};
    tapvm_error *error = list_processes(settings, &pids);
    pid_t self = getpid();
    for (size_t i = 0; !error && i < pids.count; i++) {
        struct lookup lookup = {.pid = pids.items[i]};
        if (lookup.pid == 0) {
            count_skip(scan, SKIP_FOREIGN,
                       tapvm_error_new(TAPVM_ERROR_SYSTEM,
                                       "tapstat cannot see beyond its PID namespace; run it on the "
                                       "host"));
            continue;
        }
        bool is_passed_over =
            lookup.pid == self || (i > 0 && lookup.pid == pids.items[i - 1]) ||
            (visitor->is_known && visitor->is_known(visitor->context, lookup.pid));
        if (!is_passed_over && !ARRAY_PUSH(lookups, lookup))
            error = error_out_of_memory();
    }
    free(pids.items);
    return error;
}

/* Takes over the lookup's error. */
static tapvm_error *visit_if_vm(struct scan *scan, const struct lookup *lookup,
                                const struct scan_visitor *visitor)
{
    if (!lookup->is_done) {
        count_skip(scan, SKIP_STALLED,
                   tapvm_error_new(TAPVM_ERROR_LIMIT,
                                   "reading process %d has stalled for over %d s, as on a FUSE or "
                                   "network mount that does not answer",
                                   lookup->pid, LOOKUP_LIMIT_SECONDS));
        return NULL;
    }
    struct process *process = NULL;
    tapvm_error *error = lookup->error;
    if (!error)
        error = process_open(lookup->pid, &process);
    else if (scan->skipped[SKIP_DENIED].count == 0)
        error = advise_on_ptrace(error);
    if (error)
        scan_skip(scan, lookup->pid, error);
    return error ? NULL : visitor->visit(visitor->context, process);
}

tapvm_error *scan_run(struct scan *scan, const struct settings *settings,
                      const struct scan_visitor *visitor)
{
    for (size_t i = 0; i < SKIP_REASON_COUNT; i++) {
        struct skipped *last = &scan->skipped[i];
        tapvm_error_free(last->cause);
        *last = (struct skipped){.earlier_count = last->count, .has_warned = last->has_warned};
    }
    lookup_array lookups = {0};
    tapvm_error *error = list_unknown(scan, settings, visitor, &lookups);
    if (!error)
        error = lookups_run(lookups.items, lookups.count, visitor->will_attach);
    for (size_t i = 0; i < lookups.count; i++) {
        if (error)
            tapvm_error_free(lookups.items[i].error);
        else
            error = visit_if_vm(scan, &lookups.items[i], visitor);
    }
    free(lookups.items);
    return error;
}

tapvm_error *scan_describe(const struct scan *scan, enum skip_reason reason)
{
    const struct skipped *skipped = &scan->skipped[reason];
    if (!skipped->cause)
        return NULL;
    tapvm_error *error = error_copy(skipped->cause);
    return error_prefix(error, "%" PRIu64 " %s left out, and may hold VMs", skipped->count,
                        skipped->count == 1 ? "process is" : "processes are");
}

uint64_t scan_warn(struct scan *scan)
{
    uint64_t added = 0;
    for (enum skip_reason reason = 0; reason < SKIP_REFUSED; reason++) {
        struct skipped *skipped = &scan->skipped[reason];
        if (skipped->count > skipped->earlier_count)
            added += skipped->count - skipped->earlier_count;
        if (!skipped->has_warned)
            warn_of(scan_describe(scan, reason));
        skipped->has_warned |= skipped->count > 0;
    }
    return added;
}

void scan_free(struct scan *scan)
{
    for (size_t i = 0; i < SKIP_REASON_COUNT; i++)
        tapvm_error_free(scan->skipped[i].cause);
}

bool scan_is_of_file(const struct process *process, const char *path)
{
    /* Only root may follow the first, which is right even after the file was replaced. */
    char by_name[PATH_MAX + 32];
    snprintf(by_name, sizeof by_name, "/proc/%d/root%s", process->pid, process->location.path);
    struct file_identity own;
    return (identify_path(process->location.file, &own) || identify_path(by_name, &own)) &&
           is_file_at(&own, path);
}
