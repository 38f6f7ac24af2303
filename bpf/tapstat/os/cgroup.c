/* Reads the cgroup file systems. */
#include "bpf/tapstat/os/cgroup.h"

#include "probes/base/error.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

static bool is_cgroup(const char *directory)
{
    char inside[PATH_MAX + 2];
    snprintf(inside, sizeof inside, "%s/.", directory);
    struct statfs system;
    return statfs(inside, &system) == 0 &&
           (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC);
}

tapvm_error *cgroup_resolve(const char *name, char **directory)
{
    /* The last is where version 2 stands on a host that has both. */
    static const char *const roots[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};
    for (size_t i = 0; *name && i < COUNT_OF(roots); i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s%s", roots[i], name) < PATH_MAX && is_cgroup(path)) {
            *directory = realpath(path, NULL);
            return *directory ? NULL : error_from_errno("cannot open %s", path);
        }
    }
    return usage_error("there is no cgroup '%s'; give its directory under /sys/fs/cgroup, or "
                       "its path in /proc/PID/cgroup",
                       name);
}

static tapvm_error *unless_removed(const char *directory)
{
    return errno == ENOENT || errno == ENODEV
               ? NULL
               : error_from_errno("cannot list the processes of %s", directory);
}

static tapvm_error *list_tree(const char *directory, bool is_top, pid_array *pids)
{
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/cgroup.procs", directory);
    if (!pids_read(path, pids)) {
        if (errno != EOPNOTSUPP)
            return unless_removed(directory);
        /* The processes of a threaded cgroup are listed above it. */
        return is_top ? usage_error("%s holds threads, not processes; give the cgroup above it",
                                    directory)
                      : NULL;
    }
    DIR *children = opendir(directory);
    if (!children)
        return unless_removed(directory);
    tapvm_error *error = NULL;
    for (struct dirent *entry; !error && (entry = readdir(children));) {
        const char *name = entry->d_name;
        if (entry->d_type == DT_DIR && strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            snprintf(path, sizeof path, "%s/%s", directory, name);
            error = list_tree(path, false, pids);
        }
    }
    closedir(children);
    return error;
}

tapvm_error *cgroup_list(const char *directory, pid_array *pids)
{
    return list_tree(directory, true, pids);
}
