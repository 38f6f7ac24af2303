/* The processes of a cgroup, of version 1 or 2. */
#ifndef BPF_TAPSTAT_OS_CGROUP_H
#define BPF_TAPSTAT_OS_CGROUP_H

#include "bpf/tapstat/os/procfs.h"

/*
 * The directory of a cgroup that is named by that directory, or as /proc/PID/cgroup names it in the
 * version 2 hierarchy. The caller frees it.
 */
tapvm_error *cgroup_resolve(const char *name, char **directory);

/*
 * Appends the processes in and under it, with 0 for one outside tapstat's PID namespace. A cgroup
 * that has been removed has none.
 */
tapvm_error *cgroup_list(const char *directory, pid_array *pids);

#endif
