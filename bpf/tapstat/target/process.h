/* One VM process: a handle that outlasts its pid, its file, and its control channel. */
#ifndef BPF_TAPSTAT_TARGET_PROCESS_H
#define BPF_TAPSTAT_TARGET_PROCESS_H

#include "bpf/tapstat/kernel/programs.h"
#include "bpf/tapstat/os/loop.h"
#include "probes/base/clock.h"
#include "probes/control/client.h"

/* How long a VM has to answer a request. */
#define ANSWER_LIMIT_NS (5 * NS_PER_S)

struct module_copies;

struct process {
    pid_t pid; /* in tapstat's PID namespace, as in struct process_key */
    int pidfd;
    struct control_location location;
    struct control_client control;
    void *data;                   /* the command's, from `arrive` to `leave` */
    struct module_copies *copies; /* the session's, from its arrival on; may be NULL */
    bool has_stalled;             /* a read from its memory or its files */

    /* For target_labels */
    json_t *labels; /* by the module's id */
    uint64_t labels_retry_ns;

    /* The last flush */
    enum flush_state {
        FLUSH_DONE,
        FLUSH_AWAITED,
        FLUSH_OVERDUE,
        FLUSH_FAILED,
    } flush;
    tapvm_error *flush_error; /* set with FLUSH_FAILED */
    bool is_counting;
    uint64_t threads_behind;
    tapvm_error *misuse; /* why one of its languages' counts are withheld, or NULL */
    bool has_told_of_misuse;

    /* The session's selection */
    uint64_t selection_mask; /* 0 while it holds none */
    uint64_t selection_retry_ns;
    bool has_refused_selection;

    /* The session's */
    struct loop *loop;
    struct watch exit_watch, reply_watch;
    struct attachment attachment; /* empty where the whole file is attached */
    bool has_arrived, has_exited, has_been_warned_of;
    bool is_in_scope; /* by the last scan of a cgroup */
};

/* Fails with a one-line cause unless `pid` is a process that holds a VM. */
tapvm_error *process_open(pid_t pid, struct process **process);
/* Accepts NULL. */
void process_free(struct process *process);

/* Fails if the VM's control protocol and probes may not be those that this tapstat knows. */
tapvm_error *process_check_version(const struct process *process);

/* Opens the program or library that holds the VM, even if it is deleted or in a container. */
tapvm_error *process_open_file(const struct process *process, int *file);

/* Asks the kernel now, where `has_exited` waits for the loop. */
bool process_is_gone(const struct process *process);

/* False once the VM has closed the control channel, as an exec does. */
bool process_is_connected(struct process *process);

/* Opens a session with it, unless `client` has one. Fails at once if the process is stopped. */
tapvm_error *process_connect(const struct process *process, struct control_client *client);

/*
 * control_call, which connects if need be and fails at once if the process is stopped. It does not
 * run the loop, and waits up to ANSWER_LIMIT_NS.
 */
tapvm_error *process_call(struct process *process, const char *request, json_t *arguments,
                          json_t **reply);
tapvm_error *process_call_within(struct process *process, const char *request, json_t *arguments,
                                 uint64_t limit_ns, json_t **reply);

/* Sets `misuse` from a reply that has the status. */
void process_note_misuse(struct process *process, const json_t *status);

/* From now on the loop keeps `has_exited` and the flush's members up to date. */
tapvm_error *process_watch(struct process *process, struct loop *loop);

/* Asks for a batch now, unless the last such request is still unanswered. Does not wait. */
void process_request_flush(struct process *process);

#endif
