/* Reads /proc. */
#include "bpf/tapstat/os/procfs.h"

#include "probes/base/clock.h"
#include "probes/base/error.h"

#include <dirent.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void read_status_line(char *line, struct proc_status *status)
{
    char *value = strchr(line, '\t');
    if (!value)
        return;
    *value++ = '\0';
    if (strcmp(line, "Tgid:") == 0) {
        status->process = (pid_t)strtol(value, NULL, 10);
    } else if (strcmp(line, "Uid:") == 0) {
        status->user = (uid_t)strtoul(value, NULL, 10);
    } else if (strcmp(line, "State:") == 0) {
        status->is_stopped = *value == 'T';
        status->has_exited = *value == 'Z' || *value == 'X';
    } else if (strcmp(line, "Seccomp:") == 0) {
        status->has_seccomp_filter = *value != '0';
    } else if (strcmp(line, "CapEff:") == 0) {
        status->capabilities = strtoull(value, NULL, 16);
    } else if (strcmp(line, "NStgid:") == 0) {
        status->own_pid = (pid_t)strtol(value, &value, 10);
        for (; *value == '\t'; status->namespace_depth++)
            status->own_pid = (pid_t)strtol(value + 1, &value, 10);
    }
}

bool proc_status_read(pid_t pid, struct proc_status *status)
{
    *status = (struct proc_status){0};
    char path[32] = "/proc/self/status";
    if (pid != PROC_SELF)
        snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = fopen(path, "re");
    if (!file) {
        errno = errno == ENOENT ? ESRCH : errno;
        return false;
    }
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0)
        read_status_line(line, status);
    int failure = feof(file) ? ESRCH : errno;
    bool is_whole = feof(file) && status->process != 0;
    free(line);
    fclose(file);
    errno = failure;
    return is_whole;
}

uint64_t proc_age_ns(pid_t pid)
{
    enum {
        NAME_FIELD = 2,
        START_FIELD = 22,
    };
    char path[32], text[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    /* The name may hold spaces and brackets. */
    const char *field = strrchr(text, ')');
    for (int i = NAME_FIELD; field && i < START_FIELD; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    uint64_t start_ns = strtoull(field, NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t time_ns = clock_ns(CLOCK_BOOTTIME);
    return time_ns > start_ns ? time_ns - start_ns : 0;
}

bool proc_is_gone(pid_t pid)
{
    /* The link goes with the process's memory, a little before the process does. */
    char path[32], target[1];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (readlink(path, target, sizeof target) < 0 && (errno == ENOENT || errno == ESRCH))
        return true;
    struct proc_status status;
    return proc_status_read(pid, &status) ? status.has_exited : errno == ESRCH;
}

/* prlimit would need CAP_SYS_RESOURCE for another user's process. */
static long descriptor_limit(pid_t pid)
{
    static const char label[] = "Max open files";
    char path[32], line[128];
    snprintf(path, sizeof path, "/proc/%d/limits", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    long limit = -1;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, sizeof label - 1) == 0)
            limit = strtol(line + sizeof label, NULL, 10);
    fclose(file);
    return limit;
}

long proc_exhausted_descriptors(pid_t pid)
{
    long limit = descriptor_limit(pid), used = 0;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return -1;
    for (struct dirent *entry; (entry = readdir(directory));)
        used += entry->d_name[0] != '.' && strtol(entry->d_name, NULL, 10) < limit;
    closedir(directory);
    return used == limit ? limit : -1;
}

bool pids_read(const char *path, pid_array *pids)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool has_memory = true;
    for (char word[16]; has_memory && fscanf(file, "%15s", word) == 1;)
        has_memory = ARRAY_PUSH(pids, (pid_t)strtol(word, NULL, 10));
    int failure = !has_memory ? ENOMEM : ferror(file) ? errno : 0;
    fclose(file);
    errno = failure;
    return !failure;
}

/* Appends the numbers that name a directory's entries, but for one. Closes it. */
static tapvm_error *list_numbers(DIR *directory, pid_t except, pid_array *pids)
{
    bool has_memory = true;
    for (struct dirent *entry; has_memory && (entry = readdir(directory));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != except)
            has_memory = ARRAY_PUSH(pids, pid);
    }
    closedir(directory);
    return has_memory ? NULL : error_out_of_memory();
}

tapvm_error *proc_list(pid_array *pids)
{
    DIR *directory = opendir("/proc");
    return directory ? list_numbers(directory, getpid(), pids)
                     : error_from_errno("cannot read /proc");
}

static int compare_pids(const void *first, const void *second)
{
    return ASCENDING(*(const pid_t *)first, *(const pid_t *)second);
}

tapvm_error *proc_list_threads(pid_t pid, pid_array *threads)
{
    char path[sizeof "/proc/-2147483648/task"];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *directory = opendir(path);
    if (!directory)
        return error_from_errno("cannot read %s", path);
    tapvm_error *error = list_numbers(directory, 0, threads);
    ARRAY_SORT(threads, compare_pids);
    return error;
}

static tapvm_error *list_children(pid_t pid, pid_array *pids)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
    return pids_read(path, pids) || errno == ENOENT || errno == ESRCH
               ? NULL
               : error_from_errno("cannot list the children of process %d", pid);
}

tapvm_error *proc_list_descendants(pid_t pid, pid_array *pids)
{
    size_t next = pids->count;
    tapvm_error *error = list_children(pid, pids);
    while (!error && next < pids->count)
        error = list_children(pids->items[next++], pids);
    return error;
}

uint32_t proc_own_pid_namespace(void)
{
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) == 0 ? (uint32_t) namespace.st_ino : 0;
}

tapvm_error *proc_check_mount(void)
{
    struct proc_status self;
    bool is_read = proc_status_read(PROC_SELF, &self);
    if (!is_read && errno != ESRCH)
        return error_from_errno("cannot read /proc/self/status");
    if (is_read && self.namespace_depth == 0)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_SYSTEM,
                           "/proc is not that of tapstat's PID namespace, so pids would name the "
                           "wrong processes; mount it afresh, as `unshare --mount-proc` does");
}

tapvm_error *proc_check_privileges(void)
{
    const uint64_t needed = 1 << CAP_SYS_ADMIN | 1 << CAP_SYS_PTRACE;
    struct proc_status self;
    if (!proc_status_read(PROC_SELF, &self))
        return error_from_errno("cannot read /proc/self/status");
    if ((self.capabilities & needed) == needed)
        return NULL;
    return tapvm_error_new(TAPVM_ERROR_SYSTEM, "attaching needs root%s",
                           geteuid() == 0
                               ? " with CAP_SYS_ADMIN and CAP_SYS_PTRACE, which this root lacks"
                               : ": use sudo, or `tapvm run --histogram`, which needs none");
}
