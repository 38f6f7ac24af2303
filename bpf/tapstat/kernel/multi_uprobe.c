/*
 * libbpf has no switch for multi-uprobes. While it loads the first USDT program, it tries to make
 * one such link, and keeps the outcome for the life of the process. So a libbpf that may be at
 * fault loads on a thread that cannot make links, and attaches through perf events as 1.2 does.
 */
#include "bpf/tapstat/kernel/multi_uprobe.h"

#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

struct libbpf_release multi_uprobe_libbpf(void)
{
    struct libbpf_release release = {libbpf_major_version(), libbpf_minor_version(), 0};
    Dl_info library;
    char path[PATH_MAX], stem[48];
    int size = snprintf(stem, sizeof stem, "/libbpf.so.%u.%u.", release.major, release.minor);
    if (dladdr(libbpf_version_string(), &library) && realpath(library.dli_fname, path) &&
        strstr(path, stem))
        release.patch = (unsigned)strtoul(strstr(path, stem) + size, NULL, 10);
    return release;
}

/* Of each series at fault, the first release that is not; else 0. */
static unsigned first_mended_patch(unsigned major, unsigned minor)
{
    if (major != 1)
        return 0;
    return minor == 3 ? 2 : minor == 4 ? 5 : 0;
}

bool multi_uprobe_loses_threads(const char *kernel_release)
{
    struct libbpf_release libbpf = multi_uprobe_libbpf();
    return libbpf.patch < first_mended_patch(libbpf.major, libbpf.minor) &&
           strverscmp(kernel_release, "6.6") >= 0 && strverscmp(kernel_release, "6.10") < 0;
}

/* For the calling thread, for good. */
static bool forbid_links(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, BPF_LINK_CREATE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof steps / sizeof *steps, .filter = steps};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

struct loading {
    struct bpf_object_skeleton *skeleton;
    int failure;
};

static void *load_without_links(void *context)
{
    struct loading *loading = context;
    loading->failure = forbid_links() ? -bpf_object__load_skeleton(loading->skeleton) : errno;
    return NULL;
}

/* Whatever the kernel and the patch level: distributions backport both the fault and its fixes. */
bool multi_uprobe_load_safely(struct bpf_object_skeleton *skeleton)
{
    if (!first_mended_patch(libbpf_major_version(), libbpf_minor_version()))
        return bpf_object__load_skeleton(skeleton) == 0;
    struct loading loading = {.skeleton = skeleton};
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, load_without_links, &loading);
    if (!failure)
        pthread_join(thread, NULL);
    errno = failure ? failure : loading.failure;
    return errno == 0;
}
