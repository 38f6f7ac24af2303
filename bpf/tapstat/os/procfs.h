/* What /proc says about processes, tapstat's own included. */
#ifndef BPF_TAPSTAT_OS_PROCFS_H
#define BPF_TAPSTAT_OS_PROCFS_H

#include "probes/base/array.h"

#include <sys/types.h>
#include <tapvm/base.h>

struct proc_status {
    pid_t process; /* differs from the id asked about when that is a thread's */
    pid_t own_pid; /* as the process sees itself */
    uid_t user;
    bool is_stopped, has_exited, has_seccomp_filter;
    unsigned namespace_depth; /* 0 in the PID namespace that /proc shows */
    uint64_t capabilities;    /* effective */
};

#define PROC_SELF 0

/* False with errno, which is ESRCH if there is no such process or thread. */
bool proc_status_read(pid_t pid, struct proc_status *status);

/* The time since it started; 0 if that cannot be read. */
uint64_t proc_age_ns(pid_t pid);

/* Whether it has exited, or never was. Needs no free descriptor. */
bool proc_is_gone(pid_t pid);

/* The process's limit on descriptors if it has reached that; else -1. */
long proc_exhausted_descriptors(pid_t pid);

typedef ARRAY(pid_t) pid_array;

/* Appends the numbers in a file. False with errno. */
bool pids_read(const char *path, pid_array *pids);

/* Appends every process but tapstat itself, in rising order. */
tapvm_error *proc_list(pid_array *pids);

/* Fills an empty array, in rising order. */
tapvm_error *proc_list_threads(pid_t pid, pid_array *threads);

/* Appends the children of a process's main thread, and theirs in turn. */
tapvm_error *proc_list_descendants(pid_t pid, pid_array *pids);

/* The inode of tapstat's PID namespace. */
uint32_t proc_own_pid_namespace(void);

/* Fails unless a pid in /proc and a pid in a system call name the same process. */
tapvm_error *proc_check_mount(void);

/* Fails unless tapstat has the capabilities to attach. */
tapvm_error *proc_check_privileges(void);

#endif
