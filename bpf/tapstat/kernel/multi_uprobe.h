/*
 * Linux 6.6 to 6.9, unless patched, runs a multi-uprobe that was attached by pid for the main
 * thread alone, and a VM fires its batches on another. libbpf uses multi-uprobes for USDT
 * from 1.3.0, and avoids them on such kernels from 1.3.2 and 1.4.5.
 */
#ifndef BPF_TAPSTAT_KERNEL_MULTI_UPROBE_H
#define BPF_TAPSTAT_KERNEL_MULTI_UPROBE_H

#include <tapvm/base.h>

struct bpf_object_skeleton;

struct libbpf_release {
    unsigned major, minor;
    unsigned patch; /* by the name of its file; 0 if that does not tell */
};

struct libbpf_release multi_uprobe_libbpf(void);

/* Whether this libbpf, left to itself, may lose hits on a kernel of that release. */
bool multi_uprobe_loses_threads(const char *kernel_release);

/* bpf_object__load_skeleton, after which no thread's hits are lost. False with errno. */
bool multi_uprobe_load_safely(struct bpf_object_skeleton *skeleton);

#endif
