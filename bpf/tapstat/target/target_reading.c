/* Each read is an errand. The thread of one for a file first gives up all that the target lacks. */
#include "bpf/tapstat/target/target_reading.h"

#include "bpf/tapstat/os/errand.h"
#include "probes/base/error.h"
#include "probes/base/plain_file.h"
#include "vm/symbols/aside/symbol_links.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define READ_LIMIT_SECONDS 5
#define MAX_GROUPS 256

struct target_view {
    int root;
    uid_t user;
    gid_t group, groups[MAX_GROUPS];
    size_t group_count;
    char directory[PATH_MAX]; /* within the root */
    bool has_stalled;
};

/* The errand's own, since it may outlast the caller. */
struct read {
    pid_t pid;
    uint64_t address;
    struct target_view view;
    char path[2 * PATH_MAX];

    size_t size; /* of a file: at first the most that it may have */
    tapvm_error *error;
    uint8_t *bytes;
    struct symbol_file *file;
};

static void discard(void *data)
{
    struct read *read = data;
    tapvm_error_free(read->error);
    free(read->bytes);
    symbol_file_release(read->file);
    free(read);
}

/* On success, *read holds the result. */
static tapvm_error *perform(void (*work)(void *), struct read *read, bool *has_stalled)
{
    if (*has_stalled)
        return tapvm_error_new(TAPVM_ERROR_LIMIT, "an earlier read from the process has stalled");
    struct read *shared = malloc(sizeof *shared);
    if (!shared)
        return error_out_of_memory();
    *shared = *read;
    tapvm_error *error = errand_run(work, discard, shared, read->view.root, READ_LIMIT_SECONDS);
    if (error) {
        *has_stalled = tapvm_error_kind_of(error) == TAPVM_ERROR_LIMIT;
        return error;
    }
    error = shared->error;
    if (error)
        free(shared->bytes);
    else
        *read = *shared;
    free(shared);
    return error;
}

static void read_memory(void *data)
{
    struct read *read = data;
    read->bytes = malloc(read->size + 1);
    struct iovec here = {read->bytes, read->size}, there = {(void *)read->address, read->size};
    errno = EFAULT;
    if (!read->bytes)
        read->error = error_out_of_memory();
    else if (process_vm_readv(read->pid, &here, 1, &there, 1, 0) != (ssize_t)read->size)
        read->error = error_from_errno("cannot read the process's memory");
}

/* After a read by pid, which may have named another process by then. */
static tapvm_error *check_is_alive(const struct process *process)
{
    return process_is_gone(process) ? tapvm_error_new(TAPVM_ERROR_SYSTEM, "the process has exited")
                                    : NULL;
}

tapvm_error *target_read_memory(struct process *process, uint64_t address, size_t size,
                                uint8_t **bytes)
{
    struct read read = {.pid = process->pid, .address = address, .size = size, .view.root = -1};
    tapvm_error *error = perform(read_memory, &read, &process->has_stalled);
    if (!error && (error = check_is_alive(process)))
        free(read.bytes);
    *bytes = error ? NULL : read.bytes;
    return error;
}

/* Of a process's four ids, the last is the one that counts for files. */
static bool read_credentials(pid_t pid, struct target_view *view)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    int found = 0;
    while (getline(&line, &capacity, file) > 0) {
        if (strncmp(line, "Uid:", 4) == 0 && ++found)
            view->user = (uid_t)strtoul(strrchr(line, '\t'), NULL, 10);
        if (strncmp(line, "Gid:", 4) == 0 && ++found)
            view->group = (gid_t)strtoul(strrchr(line, '\t'), NULL, 10);
        if (strncmp(line, "Groups:", 7) != 0)
            continue;
        char *at = line + 7;
        while (view->group_count < MAX_GROUPS && at[strspn(at, " \t\n")])
            view->groups[view->group_count++] = (gid_t)strtoul(at, &at, 10);
        found += !at[strspn(at, " \t\n")];
    }
    free(line);
    fclose(file);
    errno = E2BIG;
    return found == 3;
}

/* The kernel gives both paths from further up where the process has called chroot. */
static void read_directory(pid_t pid, const char *root_link, struct target_view *view)
{
    char link[32], root[PATH_MAX] = "", directory[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    ssize_t size = readlink(root_link, root, sizeof root - 1);
    if (size > 0 && readlink(link, directory, sizeof directory - 1) > 0 &&
        strncmp(root, directory, (size_t)size) == 0)
        snprintf(view->directory, sizeof view->directory, "%s", directory + size);
}

tapvm_error *target_view_open(const struct process *process, struct target_view **view)
{
    struct target_view *made = *view = calloc(1, sizeof *made);
    if (!made)
        return error_out_of_memory();
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/root", process->pid);
    made->root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    read_directory(process->pid, path, made);
    tapvm_error *error =
        made->root >= 0 && read_credentials(process->pid, made)
            ? check_is_alive(process)
            : error_from_errno("cannot learn the root and the user of the process");
    if (error) {
        target_view_free(made);
        *view = NULL;
    }
    return error;
}

void target_view_free(struct target_view *view)
{
    if (view && view->root >= 0)
        close(view->root);
    free(view);
}

/* These system calls change only the calling thread. The C library's setgroups changes all. */
static bool become_user_of(const struct target_view *view)
{
    if (syscall(SYS_setgroups, view->group_count, view->groups) != 0)
        return false;
    setfsgid(view->group);
    setfsuid(view->user);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    errno = EPERM;
    return (gid_t)setfsgid((gid_t)-1) == view->group && (uid_t)setfsuid((uid_t)-1) == view->user &&
           syscall(SYS_capset, &header, none) == 0;
}

/* The descriptor goes when the errand's thread does. */
static int open_as_target(struct read *read)
{
    int descriptor = -1;
    read->error = become_user_of(&read->view)
                      ? plain_file_open(read->view.root, read->path, RESOLVE_IN_ROOT, &descriptor)
                      : error_from_errno("cannot act as the user of the process");
    return descriptor;
}

static void read_symbols(void *data)
{
    struct read *read = data;
    int descriptor = open_as_target(read);
    if (!read->error)
        read->error = symbol_file_read(descriptor, &read->file);
}

tapvm_error *target_read_symbols(struct process *process, const char *path,
                                 struct symbol_file **file)
{
    *file = NULL;
    struct target_view *view = NULL;
    tapvm_error *error = symbol_link_check(path);
    if (!error)
        error = target_view_open(process, &view);
    if (!view)
        return error;
    struct read read = {.view = *view};
    snprintf(read.path, sizeof read.path, "%s", path);
    error = perform(read_symbols, &read, &process->has_stalled);
    target_view_free(view);
    *file = read.file;
    return error;
}

static void read_text(void *data)
{
    struct read *read = data;
    int descriptor = open_as_target(read);
    char *text = NULL;
    if (!read->error)
        read->error = plain_file_read(descriptor, read->size, &text, &read->size);
    read->bytes = (uint8_t *)text;
}

tapvm_error *target_view_read(struct target_view *view, const char *path, size_t most_bytes,
                              char **text, size_t *size)
{
    struct read read = {.view = *view, .size = most_bytes};
    snprintf(read.path, sizeof read.path, "%s/%.*s", *path == '/' ? "" : view->directory,
             PATH_MAX - 1, path);
    tapvm_error *error = perform(read_text, &read, &view->has_stalled);
    *text = (char *)read.bytes;
    *size = error ? 0 : read.size;
    return error;
}
