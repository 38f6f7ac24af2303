/* Past a cgroup's memory limit nothing fails: the kernel kills the process, guest and all. */
#ifndef VM_TIERING_HEADROOM_H
#define VM_TIERING_HEADROOM_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the process's cgroups leave twice this much, so that the guest can still grow. */
bool headroom_allows(uint64_t bytes);

#endif
