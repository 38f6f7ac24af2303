/*
 * The scopes --binary and --all. Probes are attached once to each file, which covers its later
 * processes from their first instruction. Scans of /proc find new files, and processes to flush.
 */
#include "bpf/tapstat/session/scope.h"

#include "probes/base/error.h"
#include "probes/command/file_identity.h"
#include "probes/command/message.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MIN_SCAN_PAUSE_NS (200 * NS_PER_MS)
/* After this long, files wait for the next scan, so that no number of them stalls the loop. */
#define ATTACH_TURN_NS (500 * NS_PER_MS)
/* An open file keeps its container's file system mounted, so an unused one is let go. */
#define MAX_UNUSED_NS (3600 * NS_PER_S)

struct vm_file {
    int fd; /* keeps the inode's number from being reused */
    struct file_identity identity;
    char *path;
    enum {
        FILE_NEW,
        FILE_ATTACHED,
        FILE_REFUSED,
    } state;
    struct attachment attachment;
    uint64_t used_ns;
    uint64_t modified_ns; /* as it was when the file was attached or refused */
};

struct files_state {
    ARRAY(struct vm_file) files;
    uint64_t next_scan_ns;
};

static uint64_t modified_ns(const struct vm_file *file)
{
    struct file_identity identity;
    identify_descriptor(file->fd, &identity);
    return identity.modified_ns;
}

/* Notes that the file is in use. */
static struct vm_file *find_file(const struct files_state *state,
                                 const struct file_identity *identity)
{
    for (size_t i = 0; i < state->files.count; i++) {
        struct vm_file *file = &state->files.items[i];
        if (is_same_file(&file->identity, identity)) {
            file->used_ns = now_ns();
            return file;
        }
    }
    return NULL;
}

/* NULL with errno. */
static struct vm_file *find_or_add_file(struct files_state *state, const char *path,
                                        const char *shown_path)
{
    struct vm_file new = {.fd = open(path, O_PATH | O_CLOEXEC)};
    if (new.fd < 0)
        return NULL;
    struct vm_file *file = NULL;
    if (identify_descriptor(new.fd, &new.identity) && !(file = find_file(state, &new.identity))) {
        new.path = strdup(shown_path);
        new.used_ns = now_ns();
        if (new.path && ARRAY_PUSH(&state->files, new))
            return &state->files.items[state->files.count - 1];
    }
    free(new.path);
    close(new.fd);
    return file;
}

/* NULL with errno, which is ENOENT if the process runs no file that is known. */
static struct vm_file *file_of(const struct session *session, const struct process *process)
{
    struct file_identity identity;
    if (!identify_path(process->location.file, &identity))
        return NULL;
    errno = ENOENT;
    return find_file(session->scope_state, &identity);
}

static bool is_known(void *session, pid_t pid)
{
    struct process *process = scope_find(session, pid);
    /* With no file at its old address, it has called exec: the next scan starts afresh. */
    if (process)
        process->has_exited = !file_of(session, process) && errno != ENOMEM;
    return process;
}

static tapvm_error *consider_process(void *context, struct process *process)
{
    struct session *session = context;
    const struct control_location *location = &process->location;
    struct vm_file *file = session->settings->all ? find_or_add_file(session->scope_state,
                                                                     location->file, location->path)
                                                  : file_of(session, process);
    if (!file && errno != ENOENT)
        scan_skip(&session->scan, process->pid,
                  error_from_errno("cannot open %s, the file of process %d", location->path,
                                   process->pid));
    tapvm_error *error =
        file && file->state != FILE_REFUSED ? process_check_version(process) : NULL;
    if (error && session->settings->all) {
        session->attach_errors++;
        warn_of(error);
        error = NULL;
        file->state = FILE_REFUSED;
        file->modified_ns = modified_ns(file);
    }
    if (!error && file && file->state != FILE_REFUSED)
        return scope_add(session, process);
    session->scan.skipped[SKIP_REFUSED].count += file != NULL;
    process_free(process);
    return error;
}

static tapvm_error *scan(struct session *session)
{
    struct files_state *state = session->scope_state;
    /* An upgrade puts a new file at the path. */
    const char *binary = session->settings->binary;
    if (binary && !find_or_add_file(state, binary, binary) && state->files.count == 0)
        return error_from_errno("cannot open %s", binary);
    return scope_scan(session, is_known, consider_process, MIN_SCAN_PAUSE_NS, &state->next_scan_ns);
}

/*
 * cp writes a new program into the old inode, where the probes would stand in the middle of other
 * instructions. A file that a VM is running has only been touched.
 */
static void start_again_if_rewritten(struct session *session, struct vm_file *file)
{
    if (file->state == FILE_NEW || file->modified_ns == modified_ns(file) ||
        (file->attachment.links.count > 0 &&
         programs_serve_a_living_process(&session->programs, &file->attachment)))
        return;
    programs_retire(&session->programs, &file->attachment);
    programs_detach_retired(&session->programs);
    file->state = FILE_NEW;
    if (session->programs.object)
        message("%s has changed; attaching again", file->path);
}

static tapvm_error *attach_file(struct session *session, struct vm_file *file)
{
    file->modified_ns = modified_ns(file);
    tapvm_error *error = NULL;
    /* Opening a FIFO, for one, would never return. */
    if (!file->identity.is_regular)
        error = tapvm_error_new(TAPVM_ERROR_SYSTEM, "it is not a regular file");
    else if (session->programs.object && !session->has_let_go)
        error = programs_attach(&session->programs, file->fd, EVERY_PROCESS, &file->attachment);
    file->state = error ? FILE_REFUSED : FILE_ATTACHED;
    if (!error)
        return NULL;
    if (tapvm_error_kind_of(error) != TAPVM_ERROR_UNSUPPORTED)
        return error_prefix(error, "cannot attach to %s", file->path);
    return error_prefix(error, "%s is not tapvm or libtapvm.so, or was built without probes",
                        file->path);
}

static tapvm_error *attach_new(struct session *session, uint64_t deadline_ns)
{
    struct files_state *state = session->scope_state;
    for (size_t i = 0; i < state->files.count && now_ns() < deadline_ns; i++) {
        struct vm_file *file = &state->files.items[i];
        start_again_if_rewritten(session, file);
        tapvm_error *error = file->state == FILE_NEW ? attach_file(session, file) : NULL;
        if (error && session->settings->binary && state->files.count == 1 && !session->start_ns)
            return error;
        session->attach_errors += error != NULL;
        warn_of(error);
    }
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < session->processes.count; i++) {
        struct process *process = session->processes.items[i];
        if (process->has_arrived || process->has_exited)
            continue;
        const struct vm_file *file = file_of(session, process);
        if (file && file->state == FILE_ATTACHED)
            error = scope_admit(session, process);
        else
            process->has_exited = true;
        session->scan.skipped[SKIP_REFUSED].count += file && file->state == FILE_REFUSED;
    }
    return error;
}

static tapvm_error *attach_all(struct session *session)
{
    return attach_new(session, NO_DEADLINE);
}

static void close_file(struct session *session, struct vm_file *file)
{
    programs_retire(&session->programs, &file->attachment);
    close(file->fd);
    free(file->path);
}

static bool is_spent(const struct session *session, const struct vm_file *file, uint64_t scan_ns)
{
    struct file_identity identity;
    if (file->used_ns >= scan_ns)
        return false;
    bool is_deleted = !identify_descriptor(file->fd, &identity) || identity.is_deleted;
    if (!is_deleted && scan_ns - file->used_ns < MAX_UNUSED_NS)
        return false;
    return file->attachment.links.count == 0 ||
           !programs_serve_a_living_process(&session->programs, &file->attachment);
}

static void close_spent_files(struct session *session, uint64_t scan_ns)
{
    struct files_state *state = session->scope_state;
    /* --binary keeps its last file, so that a path that is missing for a moment is no error. */
    size_t kept_at_least = session->settings->binary ? 1 : 0;
    uint64_t deadline_ns = now_ns() + ATTACH_TURN_NS;
    for (size_t i = state->files.count;
         i-- > 0 && state->files.count > kept_at_least && now_ns() < deadline_ns;) {
        if (is_spent(session, &state->files.items[i], scan_ns)) {
            close_file(session, &state->files.items[i]);
            state->files.items[i] = state->files.items[--state->files.count];
            /* Else the links could claim a process of a file that shares their inode. */
            programs_detach_retired(&session->programs);
        }
    }
}

static tapvm_error *rescan(struct session *session, bool now, uint64_t *next_ns)
{
    struct files_state *state = session->scope_state;
    uint64_t scan_ns = now_ns();
    tapvm_error *error = NULL;
    if (now || scan_ns >= state->next_scan_ns) {
        error = scan(session);
        if (!error)
            error = attach_new(session, now_ns() + ATTACH_TURN_NS);
        if (!error && !now)
            close_spent_files(session, scan_ns);
        state->next_scan_ns = MAX(state->next_scan_ns, now_ns() + MIN_SCAN_PAUSE_NS);
    }
    *next_ns = MIN(*next_ns, state->next_scan_ns);
    return error;
}

static tapvm_error *check_some_were_seen(struct session *session)
{
    const struct programs *programs = &session->programs;
    if (programs->object && programs_counters(programs).foreign > 0)
        message("warning: VMs outside tapstat's PID namespace are left out; run it on the host to "
                "see them");
    if (session->has_seen_a_vm || (programs->object && programs_have_been_hit(programs)))
        return NULL;
    return scope_explain_no_vm(session, "no VM ran");
}

static void retire_files(struct session *session)
{
    struct files_state *state = session->scope_state;
    for (size_t i = 0; i < state->files.count; i++)
        programs_retire(&session->programs, &state->files.items[i].attachment);
}

static void close_files(struct session *session)
{
    struct files_state *state = session->scope_state;
    for (size_t i = 0; i < state->files.count; i++)
        close_file(session, &state->files.items[i]);
    free(state->files.items);
}

const struct scope file_scope = {
    .state_size = sizeof(struct files_state),
    .attaches_to_files = true,
    .scans = true,
    .find = scan,
    .attach = attach_all,
    .refresh = rescan,
    .let_go = retire_files,
    .check_outcome = check_some_were_seen,
    .close = close_files,
};
