/* Opens a target's file for attaching. Its owner may have crafted it, and may be changing it. */
#ifndef BPF_TAPSTAT_KERNEL_PROBE_FILE_H
#define BPF_TAPSTAT_KERNEL_PROBE_FILE_H

#include <tapvm/base.h>

/*
 * Fails if a tapvm probe has several sites in the regular file at `path`. Else, where there are
 * leases, writers to the file wait until *fd is closed, so that libbpf reads what was checked.
 */
tapvm_error *probe_file_open(const char *path, int *fd);

#endif
