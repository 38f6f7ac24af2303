/* Names the limit or the security policy that a failed system call has met. */
#include "bpf/tapstat/os/advice.h"

#include "bpf/tapstat/os/procfs.h"
#include "probes/base/error.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define SETTING_SIZE 128

tapvm_error *advise_on_limits(tapvm_error *error)
{
    int number = error ? error_errno(error) : 0;
    struct rlimit limit;
    if (number == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0)
        return error_suffix(error, "tapstat may have %llu descriptors (ulimit -n)",
                            (unsigned long long)limit.rlim_cur);
    if (number == ENOMEM && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        /* The shared error for want of memory takes no suffix. */
        tapvm_error *copy = error_copy(error);
        tapvm_error_free(error);
        return error_suffix(copy, "tapstat may have %llu KiB of address space (ulimit -v)",
                            (unsigned long long)limit.rlim_cur >> 10);
    }
    return error;
}

/* The file's first line; empty if the kernel has no such setting. */
static const char *read_setting(const char *path, char text[static SETTING_SIZE])
{
    FILE *file = fopen(path, "re");
    if (!file || !fgets(text, SETTING_SIZE, file))
        text[0] = '\0';
    if (file)
        fclose(file);
    text[strcspn(text, "\n")] = '\0';
    return text;
}

tapvm_error *advise_on_ptrace(tapvm_error *error)
{
    struct proc_status self;
    if (!error || (error_errno(error) != EPERM && error_errno(error) != EACCES) ||
        !proc_status_read(PROC_SELF, &self))
        return error;
    char yama[SETTING_SIZE], profile[SETTING_SIZE];
    read_setting("/proc/sys/kernel/yama/ptrace_scope", yama);
    if (yama[0] == '3')
        return error_suffix(error, "Yama denies ptrace to everyone until the next boot "
                                   "(kernel.yama.ptrace_scope is 3)");
    if (!(self.capabilities & 1 << CAP_SYS_PTRACE))
        return error_suffix(error,
                            "ptrace is denied without CAP_SYS_PTRACE%s: use sudo, or in a "
                            "container --cap-add SYS_PTRACE",
                            yama[0] > '0' ? ", by Yama even for one's own processes" : "");
    if (strstr(read_setting("/proc/self/attr/current", profile), "(enforce)"))
        return error_suffix(error,
                            "the AppArmor profile %s may deny ptrace: in a container, use "
                            "--security-opt apparmor=unconfined",
                            profile);
    if (self.has_seccomp_filter)
        return error_suffix(error, "tapstat's seccomp filter may deny ptrace: it must allow "
                                   "process_vm_readv and pidfd_getfd");
    return error_suffix(error, "ptrace is denied in spite of CAP_SYS_PTRACE, as by SELinux, "
                               "Landlock or a user namespace");
}
