/* What a process's cgroups say about it: its container, its pod and its systemd unit. */
#ifndef BPF_TAPSTAT_OS_CGROUP_LABELS_H
#define BPF_TAPSTAT_OS_CGROUP_LABELS_H

#include <jansson.h>
#include <sys/types.h>

/* Both give a JSON object of the labels that could be told. NULL without memory. */
json_t *cgroup_labels_of_process(pid_t pid);
/* `text` is a NAME_CGROUPS. */
json_t *cgroup_labels_of_text(const char *text);

#endif
