/*
 * Looks for a VM in many processes, and waits for none of them for long. Reading a process's memory
 * can block for good, as on a page of a FUSE or NFS mount that has stalled.
 */
#ifndef BPF_TAPSTAT_TARGET_VM_SEARCH_H
#define BPF_TAPSTAT_TARGET_VM_SEARCH_H

#include <sys/types.h>
#include <tapvm/base.h>

#define LOOKUP_LIMIT_SECONDS 2

struct lookup {
    pid_t pid;
    bool is_done;       /* false if it blocks, now or since an earlier call */
    tapvm_error *error; /* as from control_locate; the caller frees it */
};

/* Fills in lookups that have only their pid. With `opens_files`, a VM's file must answer too. */
tapvm_error *lookups_run(struct lookup *lookups, size_t count, bool opens_files);

#endif
