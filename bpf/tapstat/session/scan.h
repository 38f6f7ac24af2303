/* Finds the VMs on the host or in cgroups, and accounts for each process that it leaves out. */
#ifndef BPF_TAPSTAT_SESSION_SCAN_H
#define BPF_TAPSTAT_SESSION_SCAN_H

#include "bpf/tapstat/session/command.h"

enum skip_reason {
    SKIP_DENIED,       /* tapstat may not ptrace it, or open its file */
    SKIP_STALLED,      /* reading its memory or its file blocks */
    SKIP_NO_RESOURCES, /* tapstat is out of descriptors or memory */
    SKIP_UNREADABLE,   /* any other failure to read it */
    SKIP_FOREIGN,      /* in the cgroup, but outside tapstat's PID namespace */
    SKIP_REFUSED,      /* a VM that could not be attached to, which had a warning of its own */
    SKIP_REASON_COUNT,
};

/* For a metric's label: "denied". */
const char *skip_reason_name(enum skip_reason reason);

/* Starts zeroed, and may be run again and again. */
struct scan {
    struct skipped {
        uint64_t count;     /* of processes, in the last run */
        tapvm_error *cause; /* for the first of them */
        uint64_t earlier_count;
        bool has_warned;
    } skipped[SKIP_REASON_COUNT];
};

struct scan_visitor {
    /* Takes over a process that holds a VM. An error ends the run. */
    tapvm_error *(*visit)(void *context, struct process *process);
    /* True to pass over a process without reading it. May be NULL. */
    bool (*is_known)(void *context, pid_t pid);
    void *context;
    bool will_attach;
};

/* Visits the VMs of the settings' cgroups, or else of the host, in the order of their pids. */
tapvm_error *scan_run(struct scan *scan, const struct settings *settings,
                      const struct scan_visitor *visitor);

/* Counts a process that could not be read, unless it is gone or no VM. Takes over the error. */
void scan_skip(struct scan *scan, pid_t pid, tapvm_error *error);

/* "3 processes could not be …", with the cause; NULL if none was skipped for that reason. */
tapvm_error *scan_describe(const struct scan *scan, enum skip_reason reason);

/* Warns once of each reason. Returns how many more were unread than in the run before. */
uint64_t scan_warn(struct scan *scan);

void scan_free(struct scan *scan);

/* Whether the VM runs from that file. */
bool scan_is_of_file(const struct process *process, const char *path);

#endif
